"""The functions that both the command line and notebooks call. Each imports only what it needs."""
