"""Layers, optimisers and the training loop that all networks share."""
