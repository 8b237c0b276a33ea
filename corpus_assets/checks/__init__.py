"""The checks on a build or a bare pair."""
