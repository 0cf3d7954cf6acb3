"""The text, tables and figures that differ between tasks, in one module for each."""
