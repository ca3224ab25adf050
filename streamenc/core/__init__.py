"""Keys, category tables, retention policies, clocks, and the record and column executors.

This layer depends on neither river nor a dataframe library. Each module is ordinary Python; the
`.pxd` file beside it declares the C types that Cython compiles it with. Compiled code neither
checks bounds nor wraps negative indices, so no module here uses a negative index.
"""
