"""Base classes that turn a LightningModule or a scikit-survival-style estimator into a step."""
