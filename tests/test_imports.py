"""The import graph follows the layers in `docs/architecture.md`, and importing stays cheap."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import streamenc as se

PACKAGE = Path(se.__file__).parent
ARCHITECTURE = Path(__file__).parents[1] / "docs" / "architecture.md"
PATH_BY_MODULE = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
ENTRY_POINTS = {"streamenc", "streamenc.__main__"}
# `to_sklearn`, `|` and `+` lazily import the classes that they return.
DOCUMENTED_EXCEPTIONS = {
    ("streamenc.encoders.base", "streamenc.sklearn"),
    ("streamenc.encoders.base", "streamenc.encoders.pipeline"),
}
OPTIONAL_OR_SLOW = {"pandas", "polars", "pyarrow", "narwhals", "scipy", "sklearn", "kafka", "click"}


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def iter_runtime_nodes(node):
    """Walk a syntax tree, skipping `if TYPE_CHECKING` blocks."""
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from iter_runtime_nodes(child)


def find_imports(module, walk=ast.walk):
    """Return the modules that `module` imports, eagerly or lazily."""
    imported = set()
    for node in walk(ast.parse(PATH_BY_MODULE[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            imported |= {name if name in PATH_BY_MODULE else node.module for name in names}
    return imported


def read_documented_layers():
    """Return the layer of each package and top-level module, where 0 is the lowest."""
    section = ARCHITECTURE.read_text(encoding="utf-8").split("## Layers")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    return {
        name: layer
        for layer, cell in enumerate(reversed(cells))
        for name in re.findall(r"`(\w+)(?:/|\.py)`", cell)
    }


def get_package(module):
    return module.split(".")[1]


def test_import_loads_no_optional_or_slow_library():
    loaded = run_python("import streamenc, sys; print(*sys.modules)").stdout.split()
    assert "streamenc" in loaded
    assert not OPTIONAL_OR_SLOW & {*loaded}


@pytest.mark.parametrize("extra", ["sklearn", "dask"])
def test_missing_extra_error_names_the_extra(extra):
    result = run_python(f"import sys; sys.modules['{extra}'] = None; import streamenc.{extra}")
    assert f"[{extra}]" in result.stderr


def test_every_package_has_a_documented_layer():
    packages = set(map(get_package, PATH_BY_MODULE.keys() - ENTRY_POINTS))
    assert packages == read_documented_layers().keys()


def test_packages_import_only_from_lower_layers():
    layers, violations = read_documented_layers(), set()
    for module in PATH_BY_MODULE.keys() - ENTRY_POINTS:
        for imported in find_imports(module) & PATH_BY_MODULE.keys() - ENTRY_POINTS:
            source, target = get_package(module), get_package(imported)
            if source != target and layers[target] >= layers[source]:
                violations.add((module, imported))
    assert violations <= DOCUMENTED_EXCEPTIONS


@pytest.mark.parametrize(
    ("packages", "forbidden"),
    [({"core", "operators"}, {"river", "narwhals", "pyarrow"}), ({"io"}, {"click", "rich"})],
)
def test_layer_does_not_depend_on_library(packages, forbidden):
    modules = [
        name for name in PATH_BY_MODULE.keys() - ENTRY_POINTS if get_package(name) in packages
    ]
    libraries = {name.split(".")[0] for module in modules for name in find_imports(module)}
    assert "numpy" in libraries
    assert not libraries & forbidden


def test_import_graph_has_no_cycles():
    graph = {
        module: {
            imported
            for imported in find_imports(module, iter_runtime_nodes) & PATH_BY_MODULE.keys()
            if (module, imported) not in DOCUMENTED_EXCEPTIONS
        }
        for module in PATH_BY_MODULE
    }
    assert {*graphlib.TopologicalSorter(graph).static_order()} == {*PATH_BY_MODULE}


def test_compiled_modules_parenthesize_exception_lists():
    """Cython compiles `except A, B:` as Python 2's `except A as B:`, without an error."""
    paths = [path.with_suffix(".py") for path in PACKAGE.rglob("*.pxd")]
    assert paths
    for path in paths:
        source = path.read_text(encoding="utf-8")
        assert not re.findall(r"^ *except [\w.]+,.*", source, re.MULTILINE), path
