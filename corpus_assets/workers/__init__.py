"""Runs jobs: on threads here, or on a Dask cluster."""
