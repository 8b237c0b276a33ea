"""The Dagster face of the pipeline: assets, checks, jobs and schedules."""
