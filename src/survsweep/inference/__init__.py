"""Prediction, validation, attribution and generation with a fitted model."""
