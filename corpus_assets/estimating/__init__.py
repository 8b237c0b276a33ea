"""Foresees a build from samples of its files. Start at forecast.py."""
