"""Splits, objectives and the tasks that models are scored on."""
