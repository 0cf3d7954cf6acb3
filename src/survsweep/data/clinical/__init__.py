"""Turns clinical tables into patients, outcomes and covariates."""
