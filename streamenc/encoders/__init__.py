"""The public encoder classes, one module per family, and the behaviour that they share."""
