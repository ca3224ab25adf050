"""The stages of `TableEncoder`."""
