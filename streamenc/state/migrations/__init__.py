"""Every migration of stored data from the format of an earlier release."""
