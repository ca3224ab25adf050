"""Parsers for the values in a column: numbers, amounts, times, labels and categories."""
