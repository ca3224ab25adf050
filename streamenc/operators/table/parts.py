"""The derived fields of a raw field: their indices in `Key.parts`, and their name suffixes.

A compiled module that imports an index declares it in its `.pxd` file, to make it a C integer.
"""

LEVEL, WEEKDAY, HOUR, BAND, EXACT, WORDS = range(6)
PART_SUFFIXES = ("", ":weekday", ":hour", ":band", ":exact", ":words")
