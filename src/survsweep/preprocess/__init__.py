"""Steps that impute, scale and filter."""
