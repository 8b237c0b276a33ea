"""One source file to its tokens and its table of documents."""
