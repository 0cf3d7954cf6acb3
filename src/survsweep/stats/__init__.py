"""Survival statistics as plain functions on arrays."""
