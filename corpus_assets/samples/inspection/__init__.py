"""Looks inside a build: its documents, those that hold a text, and how it differs from another."""
