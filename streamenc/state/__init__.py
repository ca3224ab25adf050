"""Stored state: the file format, the JSON form of values, and migrations."""
