"""The steps that make up each model."""
