"""The operators. Like `core`, they are compiled and depend on neither river nor dataframes."""
