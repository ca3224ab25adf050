"""The aggregator classes by statistic name, and the properties that follow from their methods."""

from streamenc.operators.aggregates.aggregator import Aggregator

AGGREGATOR_TYPES: dict[str, type[Aggregator]] = {}


def register_aggregator[T: type[Aggregator]](aggregator_type: T) -> T:
    """Make the class's name a valid value of `stats`, and return the class.

    A process must register it before it loads a state that uses it.
    """
    names = aggregator_type.get_names()
    for name in names:
        if not isinstance(name, str) or not name:
            raise ValueError(
                f"{aggregator_type.__name__}.name must be a non-empty string, not {name!r}"
            )
        if name in AGGREGATOR_TYPES:
            raise ValueError(
                f"statistic {name!r} is already registered, by {AGGREGATOR_TYPES[name].__name__}"
            )
    AGGREGATOR_TYPES.update(dict.fromkeys(names, aggregator_type))
    return aggregator_type


def format_statistic_names() -> str:
    """Return the registered names as prose. A class's long list of names is abbreviated.

    >>> format_statistic_names()
    'sum, mean, std, min, max, zscore, distinct...'
    """
    names: list[str] = []
    for aggregator_type in dict.fromkeys(AGGREGATOR_TYPES.values()):
        class_names = aggregator_type.get_names()
        is_long = len(class_names) > 4
        names += [*class_names[:2], "...", class_names[-1]] if is_long else class_names
    return f"{', '.join(names[:-1])} and {names[-1]}"


def find_defining_class(aggregator_type: type[Aggregator], *attributes: str) -> type[Aggregator]:
    """Return the first class in the method resolution order that defines any of `attributes`."""
    return next(base for base in aggregator_type.__mro__ if vars(base).keys() & attributes)


def supports_retraction(aggregator_type: type[Aggregator]) -> bool:
    """Return whether the class has a `retract` that was written for its `add`."""
    defining_class = find_defining_class(aggregator_type, "add", "retract")
    return defining_class is not Aggregator and "retract" in vars(defining_class)
