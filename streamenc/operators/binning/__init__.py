"""Online binning of numeric fields, and inference of which fields are numeric."""
