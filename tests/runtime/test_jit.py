"""Compiled code is never stale, whatever has happened to its cache."""

import importlib
import os
import pkgutil
import re
import subprocess
import sys

import numba
import pytest

import svmqp

LOOPS = """
from svmqp.runtime.jit import compiled
from toy.inner import step

@compiled
def outer(x):
    return 10 * step(x)
"""
INNER = """
import os
from svmqp.runtime.jit import compiled

WIDTH = int(os.environ["WIDTH"])

@compiled
def step(x):
    return x + WIDTH
"""


def run_python(code, folder=None, **variables):
    command, environment = [sys.executable, "-B", "-c", code], os.environ | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True).stdout


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="needs the compiler")
def test_cache_sees_constants_and_other_files_and_survives_damage(tmp_path):
    (package := tmp_path / "toy").mkdir()
    (package / "loops.py").write_text(LOOPS)
    (package / "inner.py").write_text(INNER)

    def result_and_hits(width):
        code = "from toy.loops import outer; print(outer(1), len(outer.stats.cache_hits))"
        return run_python(code, tmp_path, WIDTH=width, NUMBA_CACHE_DIR=str(tmp_path / "cache")).split()

    assert result_and_hits("1") == ["20", "0"]
    assert result_and_hits("2") == ["30", "0"]
    (package / "inner.py").write_text(INNER.replace("x + WIDTH", "x - WIDTH"))
    assert result_and_hits("2") == ["-10", "0"]
    files = list(tmp_path.rglob("*.nbc"))
    assert len(files) == 2
    for file in files:
        file.write_bytes(file.read_bytes()[:500])
    assert result_and_hits("2") == ["-10", "0"]
    assert result_and_hits("2") == ["-10", "1"]


def test_a_generic_processor_gets_narrow_vectors_on_any_machine():
    code = "from svmqp.gram.lanes import LANE_BYTES; print(LANE_BYTES)"
    assert run_python(code, NUMBA_CPU_NAME="generic").split() == ["64"]


def test_engines_work_with_the_compiler_switched_off():
    """Two points at distance 1, twenty times each: Σα = 2 / (1 − 1/e) with RBF, and 4 with the linear kernel."""
    code = """
from svmqp import HardMargin, kernels, solve
for kernel, solver in (kernels.RBF(1), "smo"), (kernels.Linear(), "newton"):
    solution = solve(HardMargin([[0], [1]] * 20, [0, 1] * 20, kernel), solver)
    print(solution.alpha.sum(), solution.decision_function([[1]] * 5000).mean())
"""
    values = map(float, run_python(code, NUMBA_DISABLE_JIT="1").split())
    assert list(values) == pytest.approx([2 / (1 - 0.36787944117144233), 1, 4, 1])


def test_no_compiled_function_returns_an_array_in_a_tuple_which_would_spoil_ctrl_c():
    names = [found.name for found in pkgutil.walk_packages(svmqp.__path__, "svmqp.") if "__main__" not in found.name]
    members = [member for name in names for member in vars(importlib.import_module(name)).values()]
    called = [f for f in members if numba.extending.is_jitted(f) and not f.targetoptions.get("no_cpython_wrapper")]
    returned = {f.__name__: f.py_func.__annotations__["return"] for f in called}
    of_numbers = re.compile(r"tuple\[(int|float|bool)(, (int|float|bool))*\]")
    assert "_clip" in returned
    assert [name for name, kind in returned.items() if "[" in kind and not of_numbers.fullmatch(kind)] == []


def test_narrow_vectors_give_the_kernel_sums_of_the_definition():
    """As with AVX2 or on Arm, a last panel of points is then narrower than a line."""
    code = """
import numpy as np
from svmqp import kernels
rng = np.random.default_rng(0)
for kernel in kernels.RBF(0.2), kernels.Polynomial(9, 0.02, 1):
    X, coef = rng.standard_normal((2700, 12)), rng.standard_normal(2700)
    gram, K = kernel._operator(X).compiled(), kernel(X)
    for count in *range(5, 70, 3), 2700:
        rows, cols = np.arange(count), np.arange(max(count, 1500))
        exact = K[:count, cols] @ coef[cols]
        for each, digits in (gram, 1e-12), (gram.approximate(), 1e-4):
            print(np.abs(each.product(cols, coef[cols], rows) - exact).max() / np.abs(exact).max() / digits)
"""
    errors = [float(error) for error in run_python(code, NUMBA_CPU_NAME="generic").split()]
    assert len(errors) == 92 and all(error < 1 for error in errors)


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="needs the compiler")
def test_a_first_fit_of_up_to_a_thousand_rows_compiles_one_kernel_loop_and_one_solver():
    code = """
import gc, numba, numpy as np
from svmqp.estimators import SVC
for rows in 150, 1000:
    X = np.random.default_rng(0).standard_normal((rows, 10))
    SVC().fit(X, X[:, 0] + X[:, 1] ** 2 > 1)
loops = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]
print(*(each.__name__ for each in loops if each.targetoptions.get("nogil") for _ in each.signatures))
"""
    assert sorted(run_python(code).split()) == ["_dense_panels", "_steps"]
