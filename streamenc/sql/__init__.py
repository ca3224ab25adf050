"""Export of a trained encoder as a SQL `SELECT`."""

from streamenc.core.extras import require_extra

with require_extra("sql"):
    from streamenc.sql.query import select

__all__ = ["select"]
