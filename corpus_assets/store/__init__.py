"""Results by key, and what a stage is."""
