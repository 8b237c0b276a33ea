"""What the user computes from a row: SQL expressions, and a Python function."""
