"""The search loop that serves every model. The only place that knows Optuna."""
