"""Finds the documents that a list names, or that share words with a benchmark."""
