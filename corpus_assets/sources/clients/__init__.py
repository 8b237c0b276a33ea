"""One module for each kind of URL."""
