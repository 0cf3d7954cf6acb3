"""Readers and the simulator, which all give a Cohort."""
