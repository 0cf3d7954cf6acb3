"""Runs a sweep's jobs in other processes."""
