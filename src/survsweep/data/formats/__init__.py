"""Readers that turn a file's bytes into tables."""
