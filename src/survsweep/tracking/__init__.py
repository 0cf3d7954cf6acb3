"""Mirrors a sweep's records to MLflow. No other package imports MLflow."""

import os

# Users hold patient data. MLflow reads this when it is imported, and its server inherits it.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
