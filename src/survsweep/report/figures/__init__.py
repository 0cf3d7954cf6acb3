"""The figures of reports, jobs and exported models."""
