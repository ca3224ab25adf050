"""Query construction: each input column is converted to a key, and each key is looked up."""

import re
from collections.abc import Callable, Iterable

import sqlglot
from sqlglot import exp

from streamenc.core.context import RecordContext
from streamenc.core.errors import format_value
from streamenc.core.formulas import Odds
from streamenc.core.operator import Operator
from streamenc.core.plan import Plan
from streamenc.core.stage import Stage
from streamenc.core.types import Value
from streamenc.operators import lookups
from streamenc.operators.codes import CodeOperator
from streamenc.operators.codings import Coding
from streamenc.operators.statistics import StatisticOperator
from streamenc.sql.dialects import Dialect, get_dialect

type CodingGetter = Callable[[Value], Coding]

# A CASE is scanned linearly for every row, so a larger lookup table becomes a join.
_MAX_CASE_BRANCHES = 100
_UNSUPPORTED_CATEGORY = re.compile(r"[\x00\ud800-\udfff]|^.{973}\.\.\.[0-9a-f]{24}\Z", re.DOTALL)
_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|([^.]+)')
_UNSUPPORTED_ENCODER = (
    "only the count, frequency, target, WoE, ratio, label and ordinal encoders have SQL"
)


def select(
    plan: Plan, codings: list[CodingGetter | None], table: str, dialect: str, keep: Iterable[Value]
) -> str:
    """Return the query of `Encoder.to_sql`. `codings` has an entry for each stage of `plan`."""
    if plan.passthrough_stages:
        raise ValueError("keep_rest has no SQL, as the table's columns are unknown: use keep=")
    query = _QueryBuilder(get_dialect(dialect))
    outputs = {name: query.add_passthrough(name) for name in [*keep, *plan.selected]}
    for stage, get_coding in zip(plan.stages, codings, strict=True):
        if type(stage) is not Stage or stage.is_stateless:
            raise ValueError(_UNSUPPORTED_ENCODER)
        for operator in stage.fields.get_stored_operators():
            values = query.build_outputs(operator, stage.make_current_context(), get_coding)
            outputs |= zip(operator.outputs.names, values, strict=True)
    if not any(stage.fields.get_stored_operators() for stage in plan.stages):
        raise ValueError("the encoder has no fields yet, so it has no SQL")
    return query.render_sql(_parse_table_name(table, dialect), outputs)


def _parse_table_name(name: str, dialect: str) -> exp.Table:
    """Parse `[catalog.][schema.]table`. Only dots and double quotes have a special meaning."""
    parts = [
        part[1].replace('""', '"') if part[1] else part[2] for part in _NAME_PART.finditer(name)
    ]
    if not 0 < len(parts) <= 3:
        raise ValueError(f"table must be [catalog.][schema.]name; got {format_value(name)}")
    # In other dialects, quoting would make the name case-sensitive.
    quoted = True if dialect in ("duckdb", "sqlite") or '"' in name else None
    catalog, schema, table = [None] * (3 - len(parts)) + parts
    return exp.table_(table or "", schema, catalog, quoted)


def _make_column(name: Value, table: str) -> exp.Column:
    return exp.column(exp.to_identifier(str(name), quoted=True), table)


def _make_aliases(columns: dict[str, exp.Expr]) -> list[exp.Expr]:
    return [
        exp.alias_(value, str(name), quoted=True, copy=False) for name, value in columns.items()
    ]


def _make_case(
    subject: exp.Expr | None, branches: Iterable[tuple[exp.Expr, exp.Expr]], default: exp.Expr
) -> exp.Expr:
    clauses = [exp.If(this=when, true=then) for when, then in branches]
    return exp.Case(this=subject, ifs=clauses, default=default) if clauses else default


class _QueryBuilder:
    """Builds three steps: columns cast to text or double (`casts`), lookup `keys`, and outputs."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.casts: dict[str, exp.Expr] = {}
        self.keys: dict[str, exp.Expr] = {}
        self.joins: dict[str, tuple[exp.Expr, exp.Expr]] = {}

    def add_passthrough(self, name: Value) -> exp.Expr:
        alias = f"kept{len(self.casts)}"
        self.casts[alias], self.keys[alias] = (
            _make_column(name, "source"),
            _make_column(alias, "se_read"),
        )
        return _make_column(alias, "se_keys")

    def build_outputs(
        self, operator: Operator, context: RecordContext, get_coding: CodingGetter | None
    ) -> list[exp.Expr]:
        if type(operator) is CodeOperator and operator.is_dense:
            assert get_coding is not None
            values = self._build_lookup(lookups.tabulate_codes(operator, get_coding(operator.name)))
        elif type(operator) is not StatisticOperator:
            raise ValueError(_UNSUPPORTED_ENCODER)
        elif not operator.outputs.names:
            return []
        elif operator.parent is None:
            values = self._build_lookup(lookups.tabulate_outputs(operator, context))
        else:
            values = self._build_child_outputs(operator, context)
        if operator.unknown != "error":
            return values
        if self.dialect.error is None:
            raise ValueError(f"unknown='error' has no SQL in {self.dialect.name}")
        message = exp.Literal.string(f"field {operator.stem}: a category is unseen")
        error = self.dialect.apply_template(self.dialect.error, message)
        return [exp.Coalesce(this=value, expressions=[error.copy()]) for value in values]

    def _build_child_outputs(
        self, child: StatisticOperator, context: RecordContext
    ) -> list[exp.Expr]:
        means, make_double = (
            self._build_means(child, context, child.is_strict),
            self.dialect.make_double,
        )
        for index, (margin, log_odds_offset) in enumerate(lookups.tabulate_odds(child, context)):
            mean, low, high = means[index], make_double(margin), make_double(1 - margin)
            # Not LEAST and GREATEST, which would replace NULL with a bound.
            rate = exp.paren(_make_case(None, [(mean < low, low), (mean > high, high)], mean))
            odds = exp.Div(this=rate, expression=exp.paren(1 - rate), typed=True, safe=False)
            is_ratio = type(child.formula) is Odds
            means[index] = odds if is_ratio else exp.Ln(this=odds) + make_double(log_odds_offset)
        return means

    def _build_means(
        self, statistic: StatisticOperator, context: RecordContext, is_strict: bool
    ) -> list[exp.Expr]:
        values = self._build_lookup(lookups.tabulate_estimates(statistic, context, is_strict))
        if statistic.parent is None:
            return values[::2]
        if statistic.isotonic is not None and statistic.bin_count:
            raise ValueError(f"field {statistic.name!r}: monotonic bins with a parent have no SQL")
        assert isinstance(statistic.parent, StatisticOperator)
        parents = self._build_means(statistic.parent, context, False)
        terms = zip(values[::2], values[1::2], parents, strict=True)
        return [
            exp.paren(offset + parent_weight * parent) for offset, parent_weight, parent in terms
        ]

    def _add_key(self, name: Value, edges: list[float] | None, categories: set[str]) -> exp.Expr:
        dialect, alias = self.dialect, f"key{len(self.keys)}"
        self.casts[alias] = dialect.apply_template(dialect.text, _make_column(name, "source"))
        key: exp.Expr = _make_column(alias, "se_read")
        if edges is not None:
            self.casts[f"{alias}n"] = dialect.apply_template(
                dialect.number, _make_column(name, "source")
            )
            number = _make_column(f"{alias}n", "se_read")
            conditions: list[exp.Expr] = [number < dialect.make_edge(edge) for edge in edges]
            conditions.append(number.is_(exp.null()).not_())
            bins = [exp.convert(str(index)) for index in range(len(conditions))]
            key = _make_case(None, zip(conditions, bins, strict=True), key)
        elif categories & {"False", "True"} and not categories & set(dialect.boolean_texts):
            boolean_texts = zip(dialect.boolean_texts, ["False", "True"], strict=True)
            key = _make_case(
                key.copy(),
                [(exp.convert(text), exp.convert(category)) for text, category in boolean_texts],
                key,
            )
        self.keys[alias] = key
        return _make_column(alias, "se_keys")

    def _make_literal(self, value: float | None) -> exp.Expr:
        return self.dialect.make_double(value) if isinstance(value, float) else exp.convert(value)

    def _build_lookup(self, lookup: lookups.LookupTable) -> list[exp.Expr]:
        """Return an expression for each value column of `lookup`."""
        keys, rows, text = [], lookup.rows, exp.Literal.string
        for index, (name, edges) in enumerate(zip(lookup.inputs, lookup.edges, strict=True)):
            categories = {key[index] for key in rows}
            for category in filter(_UNSUPPORTED_CATEGORY.search, categories):
                raise ValueError(
                    f"field {name!r}: the category {format_value(category)} has no SQL, "
                    "as it has over 1,000 characters, a NUL or bytes that are not UTF-8"
                )
            keys.append(self._add_key(name, edges, categories))
        unseen = list(map(self._make_literal, lookup.unseen))
        if not rows or (len(keys) == 1 and len(rows) <= _MAX_CASE_BRANCHES):
            return [
                _make_case(
                    keys[0].copy(),
                    [(text(key[0]), self._make_literal(rows[key][index])) for key in rows],
                    default,
                )
                for index, default in enumerate(unseen)
            ]
        table = f"se_lookup{len(self.joins)}"
        names = [f"c{index}" for index in range(len(keys) + len(unseen))]
        columns = [_make_column(name, table) for name in names]
        tuples = [
            exp.Tuple(expressions=[*map(text, key), *map(self._make_literal, values)])
            for key, values in rows.items()
        ]
        alias = exp.TableAlias(
            this=exp.to_identifier(table), columns=[column.this for column in columns]
        )
        match = exp.and_(*[key.eq(column) for key, column in zip(keys, columns, strict=False)])
        body: exp.Expr = exp.Values(expressions=tuples)
        if self.dialect.name != "sqlite":  # SQLite accepts column aliases only on the CTE itself
            body.set("alias", alias)
            body, alias = (
                exp.select("*").from_(body, copy=False),
                exp.TableAlias(this=alias.this.copy()),
            )
        self.joins[table] = exp.CTE(this=body, alias=alias), match
        defaults = zip(columns[len(keys) :], unseen, strict=True)
        return [exp.Coalesce(this=column, expressions=[default]) for column, default in defaults]

    def render_sql(self, source: exp.Table, outputs: dict[Value, exp.Expr]) -> str:
        query = exp.select(*_make_aliases(outputs)).from_("se_keys", copy=False)
        if self.joins:  # joins do not preserve the row order
            self.casts["place"] = sqlglot.parse_one("ROW_NUMBER() OVER ()")
            self.keys["place"] = _make_column("place", "se_read")
            query.order_by(_make_column("place", "se_keys"), copy=False)
        casts = exp.select(*_make_aliases(self.casts)).from_(source.as_("source"), copy=False)
        query.with_("se_read", casts, copy=False)
        query.with_("se_keys", exp.select(*_make_aliases(self.keys)).from_("se_read"), copy=False)
        for table, (tuples, match) in self.joins.items():
            query.ctes[0].parent.append("expressions", tuples)  # type: ignore[union-attr]
            query.join(table, on=match, join_type="left", copy=False)
        return query.sql(self.dialect.name, pretty=True, copy=False)
