"""Atomic records and model bundles."""
