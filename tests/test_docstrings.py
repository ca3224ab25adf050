"""Docstrings name each parameter, and their examples run.

Pytest's own collector cannot read compiled modules.
"""

import doctest
import importlib
import inspect
import pkgutil
import re

import pytest

import streamenc
from streamenc.encoders.pipeline import Pipeline
from streamenc.encoders.union import Union

MODULES = [
    importlib.import_module(module.name)
    for module in pkgutil.walk_packages(streamenc.__path__, "streamenc.")
    if not module.name.endswith("__main__")
]
EXAMPLES = [
    test for module in MODULES for test in doctest.DocTestFinder().find(module) if test.examples
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_docstring_example(example):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(example).failed == 0


def find_public_callables():
    """Return each exported function and class, and the methods that streamenc gives them."""
    packages = streamenc, streamenc.kafka, streamenc.sklearn, streamenc.dask
    exported = [getattr(package, name) for package in packages for name in package.__all__]
    callables = {}
    for function in filter(callable, [*exported, Union, Pipeline]):
        callables[function.__name__] = function
        for name, method in inspect.getmembers(function, callable):
            module = getattr(method, "__module__", None) or ""
            if not name.startswith("_") and module.startswith("streamenc."):
                callables[method.__qualname__] = method
    return callables


def test_public_callables_document_their_parameters():
    undocumented = {}
    for name, function in find_public_callables().items():
        text = inspect.getdoc(function) or ""
        has_own_signature = not inspect.isclass(function) or inspect.isfunction(function.__init__)
        parameters = set(inspect.signature(function).parameters if has_own_signature else ())
        missing = parameters - {"self", *re.findall(r"^ +\**(\w+):", text, re.MULTILINE)}
        if missing or not text:
            undocumented[name] = missing
    assert not undocumented
