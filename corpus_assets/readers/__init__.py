"""A file in, batches of rows out."""
