"""Cox models, their ensembles, and the baseline hazard."""
