"""Per-database SQL for converting a value to a category or a number, and for raising errors."""

from dataclasses import dataclass

import sqlglot
from sqlglot import exp

# Column types are unknown at export, so these templates test them at run time. `x` is the column.
_DUCKDB_DOUBLE = "TRY_CAST(CAST(x AS TEXT) AS DOUBLE)"  # via text, a 32-bit 0.1 stays 0.1
_DUCKDB_TEXT = f"""COALESCE(CASE
    WHEN TYPEOF(x) = 'BOOLEAN' THEN REPLACE(REPLACE(CAST(x AS TEXT), 't', 'T'), 'f', 'F')
    WHEN TYPEOF(x) LIKE 'TIME%' THEN REGEXP_REPLACE(REGEXP_REPLACE(
        REGEXP_REPLACE(REPLACE(CAST(x AS TEXT), ' ', 'T'), '([.][0-9]+)', '\\100000'),
        '([.][0-9]{{6}})0*', '\\1'), '([+-][0-9][0-9])$', '\\1:00')
    WHEN TYPEOF(x) LIKE 'DECIMAL%'
        THEN REGEXP_REPLACE(CAST(x AS TEXT), '[.]0*$|([.][0-9]*[1-9])0*$', '\\1')
    WHEN TYPEOF(x) NOT IN ('DOUBLE', 'FLOAT') THEN NFC_NORMALIZE(CAST(x AS TEXT))
    WHEN ISNAN({_DUCKDB_DOUBLE}) THEN ''
    WHEN {_DUCKDB_DOUBLE} = FLOOR({_DUCKDB_DOUBLE}) THEN PRINTF('%.0f', {_DUCKDB_DOUBLE} + 0)
    ELSE CAST({_DUCKDB_DOUBLE} AS TEXT) END, '')"""
_DUCKDB_NUMBER = f"""CASE WHEN ABS({_DUCKDB_DOUBLE}) <= 1e75 AND STRPOS(CAST(x AS TEXT), '_') = 0
    THEN {_DUCKDB_DOUBLE} END"""
_SQLITE_TEXT = """COALESCE(CASE
    WHEN TYPEOF(x) <> 'real' THEN CAST(x AS TEXT)
    WHEN x = CAST(x AS INTEGER) THEN CAST(CAST(x AS INTEGER) AS TEXT)
    ELSE LOWER(REPLACE(PRINTF(CASE x
        WHEN CAST(PRINTF('%!.15g', x) AS REAL) THEN '%!.15g'
        WHEN CAST(PRINTF('%!.16g', x) AS REAL) THEN '%!.16g'
        ELSE '%!.17g' END, x), '.0e', 'e')) END, '')"""
# A string equals its numeric cast only if the entire string is a number.
_SQLITE_NUMBER = """CASE WHEN x IN (CAST(x AS REAL), CAST(x AS INTEGER)) OR x = CAST(x AS REAL)
    THEN CASE WHEN ABS(CAST(x AS REAL)) <= 1e75 THEN CAST(x AS REAL) END END"""


@dataclass(frozen=True)
class Dialect:
    """The SQL templates of one database, in which `x` is the operand.

    Attributes:
        name: The dialect's name in sqlglot.
        text: Converts a value to its category.
        number: Converts a value to a double, or to NULL.
        error: Aborts the query with the message `x`. None if the database cannot.
        boolean_texts: The results of `text` for False and True.
    """

    name: str
    text: str = "COALESCE(CAST(x AS TEXT), '')"
    number: str = "CAST(x AS DOUBLE)"
    error: str | None = None
    boolean_texts: tuple[str, str] = ("false", "true")

    def apply_template(self, template: str, x: exp.Expr) -> exp.Expr:
        source_dialect = self.name if self.name in _DIALECTS else None
        parsed = sqlglot.parse_one(template, source_dialect)
        return parsed.transform(lambda node: x.copy() if isinstance(node, exp.Column) else node)

    def make_double(self, number: float) -> exp.Expr:
        """Return a literal with an exponent, since `0.1` is a DECIMAL in most databases."""
        text = repr(float(number))
        return exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)

    def make_edge(self, number: float) -> exp.Expr:
        """Return an exact bin edge. SQLite may misparse the last bit, so it gets a ratio."""
        numerator, denominator = float(number).as_integer_ratio()
        if self.name != "sqlite" or (denominator == 1 and abs(numerator) < 2**53):
            return self.make_double(number)
        operator, power = ("/", denominator) if denominator > 1 else ("*", numerator & -numerator)
        text = f"CAST({numerator if denominator > 1 else numerator // power} AS REAL)"
        while power > 1:
            step = min(power, 2**62)
            text, power = f"{text} {operator} {step}", power // step
        return sqlglot.parse_one(text, self.name)


_DIALECTS = {
    "duckdb": Dialect("duckdb", _DUCKDB_TEXT, _DUCKDB_NUMBER, "ERROR(x)", ("False", "True")),
    # SQLite has no function that raises, but its error for an invalid JSON path quotes the path.
    "sqlite": Dialect("sqlite", _SQLITE_TEXT, _SQLITE_NUMBER, "JSON_TYPE('0', x)", ("0", "1")),
}


def get_dialect(name: str) -> Dialect:
    sqlglot.Dialect.get_or_raise(name)
    return _DIALECTS.get(name) or Dialect(name)
