"""Encoders and unions on Dask dataframes, with results equal to those of a single process."""

from streamenc.core.extras import require_extra

with require_extra("dask"):
    from streamenc.dask.encoding import learn, learn_transform, transform

__all__ = ["learn", "learn_transform", "transform"]
