"""Turns omics tables into blocks."""
