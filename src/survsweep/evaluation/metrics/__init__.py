"""One module for each metric. `core.metrics.get_metrics` finds them."""
