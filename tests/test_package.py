"""The public API: its names, docstrings and import structure."""

import inspect
import subprocess
import sys
from graphlib import TopologicalSorter

import grimp
import pytest

import simkit
from simkit.errors import convert_keywords_to_flags

FUNCTION_NAMES = [name for name in simkit.__all__ if inspect.isfunction(getattr(simkit, name))]
CLASS_NAMES = [name for name in simkit.__all__ if inspect.isclass(getattr(simkit, name))]


def test_import_loads_no_heavy_library():
    code = "import simkit, sys; print(*{'numpy', 'numba', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_public_function_documents_arguments_and_result(name):
    function = getattr(simkit, name)
    signature, docstring = inspect.signature(function), inspect.getdoc(function)
    assert [key for key in signature.parameters if f"{key}:" not in docstring] == []
    assert signature.return_annotation is None or "Returns:" in docstring


@pytest.mark.parametrize("name", CLASS_NAMES)
def test_public_class_documents_itself_and_its_methods(name):
    cls = getattr(simkit, name)
    members = [key for key in vars(cls) if not key.startswith("_")]
    methods = [key for key in members if inspect.isroutine(getattr(cls, key, None))]
    assert cls.__doc__
    assert [key for key in methods if not inspect.getdoc(getattr(cls, key))] == []


def test_modules_have_no_import_cycle():
    graph = grimp.build_graph("simkit", exclude_type_checking_imports=True, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("pass `top=` or `min_depth=3`", "pass --top or --min-depth 3"),
        ("add `extend=True`, or `networks=False`", "add --extend, or --no-networks"),
        ("the key `beads` is x=3", "the key `beads` is x=3"),
    ],
)
def test_command_line_prints_keywords_as_flags(message, expected):
    assert convert_keywords_to_flags(message) == expected
