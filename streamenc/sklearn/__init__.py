"""The scikit-learn transformer that `Encoder.to_sklearn()` returns."""

from streamenc.core.extras import require_extra

with require_extra("sklearn"):
    from streamenc.sklearn.adapter import SklearnEncoder

__all__ = ["SklearnEncoder"]
