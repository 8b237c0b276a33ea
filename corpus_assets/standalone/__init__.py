"""The work of the commands that have no config."""
