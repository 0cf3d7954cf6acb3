"""YAML and overrides to validated specs, and back. The only place that knows Hydra."""
