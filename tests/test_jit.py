import pkgutil
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from numba.extending import is_jitted

import simkit
from simkit.topology.surfaces.threading import _pierce_minimal_discs

CALLEE = "from simkit.jit import kernel\n@kernel\ndef value():\n    return {}\n"
CALLER = """from simkit.callee import value
from simkit.jit import kernel
@kernel
def twice():
    return 2 * value()
print(twice(), len(twice.stats.cache_hits))
"""


def test_cache_expires_when_imported_callee_changes(tmp_path):
    package = tmp_path / "simkit"
    package.mkdir()
    shutil.copy(Path(simkit.__file__).with_name("jit.py"), package)
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(CALLER)

    def run_caller(value):
        (package / "callee.py").write_text(CALLEE.format(value))
        command = [sys.executable, "-B", "-c", "import simkit.caller"]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    assert [run_caller(1), run_caller(1), run_caller(4)] == [["2", "0"], ["2", "1"], ["8", "0"]]


def list_kernels():
    for module in pkgutil.walk_packages(simkit.__path__, "simkit."):
        source = Path(find_spec(module.name).origin).read_text("utf-8")
        if "from simkit.jit import" in source:
            yield from filter(is_jitted, vars(import_module(module.name)).values())


def list_callees(kernel):
    values = map(kernel.py_func.__globals__.get, kernel.py_func.__code__.co_names)
    return list(filter(is_jitted, values))


def uses_fast_math(kernel):
    return bool(kernel.targetoptions["fastmath"]) or any(map(uses_fast_math, list_callees(kernel)))


def test_fast_math_callees_are_inlined():
    # Otherwise the process that compiles it rounds differently from those that load it.
    called = {callee for kernel in list_kernels() for callee in list_callees(kernel)}
    reordering = list(filter(uses_fast_math, called))
    assert len(reordering) > 5
    assert [k.__name__ for k in reordering if not k.targetoptions["forceinline"]] == []


def test_threading_uses_only_ieee_arithmetic():
    # One rounding difference can change the surface, which must not depend on the processor.
    assert not uses_fast_math(_pierce_minimal_discs)
