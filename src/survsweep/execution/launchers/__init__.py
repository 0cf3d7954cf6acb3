"""Backends that run jobs on this machine, on Slurm or on Ray."""
