"""Lists, pins and fetches files."""
