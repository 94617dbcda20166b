"""Temporal decides which worker advances a job. It needs the `cluster` extra."""
