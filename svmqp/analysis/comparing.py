"""`compare`: one table over problems, formulations and solvers."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from svmqp.cones.compiling import CONIC_SOLVERS
from svmqp.errors import InputError, NotCertifiedError, SvmqpError
from svmqp.formulation import Formulation
from svmqp.inputs import as_time_limit
from svmqp.pipeline import solve
from svmqp.problems import Problem, SoftMargin
from svmqp.qp.dual import CATEGORY_NAMES
from svmqp.solution import Solution
from svmqp.solvers.table import ENGINES

if TYPE_CHECKING:
    import pandas as pd

Entry = Problem | Formulation
KINDS = ("primal", "dual")
# What the engines solve, as they read no declaration.
ENGINE_KIND = "standard dual"
# Counts may be missing, and "Int64" keeps the others whole.
COLUMNS = {
    **dict.fromkeys(("problem", "formulation", "solver"), "object"),
    **dict.fromkeys(("rows", "features", "variables", "constraints"), "Int64"),
    "status": "object",
    "certified": "bool",
    **dict.fromkeys(("raw_objective", "objective", "gap"), "float64"),
    "iterations": "Int64",
    **dict.fromkeys(("seconds", "margin_width"), "float64"),
    **dict.fromkeys(("support", *CATEGORY_NAMES), "Int64"),
    **dict.fromkeys(("finished_by", "error"), "object"),
}


def compare(
    problems: Entry | Iterable[Entry] | Mapping[Any, Entry],
    *,
    formulations: str | Iterable[str] = KINDS,
    solvers: str | Iterable[str] = CONIC_SOLVERS,
    time_limit: float | None = 60,
    progress: bool = False,
) -> pd.DataFrame:
    """One row for each problem, formulation and solver. A route that fails is a row whose `error` says why.

    `problems` is a problem or a formulation, a list of them, or a dict that names them. `solvers` may include
    "smo" and "newton". `time_limit` is the seconds allowed to each row. `progress` shows a bar over the rows.

    >>> from svmqp import HardMargin
    >>> table = compare({"three points": HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])}, solvers="osqp")
    >>> table[["problem", "formulation", "objective", "free"]]
            problem formulation  objective  free
    0  three points      primal       0.25     2
    1  three points        dual       0.25     2
    """
    from tqdm import tqdm

    from svmqp.analysis.comparing_table import Table

    entries, seconds = _named(problems), as_time_limit(time_limit)
    kinds = _chosen(formulations, KINDS, "formulation")
    names = _chosen(solvers, (*CONIC_SOLVERS, *ENGINES), "solver")
    for solver in names:
        # A first call loads the solver, which is no part of any row's time.
        solve(SoftMargin([[0], [1]], [0, 1]), solver)
    routes = [(name, entry, *route) for name, entry in entries for route in _routes(entry, kinds, names)]
    rows = [
        {"problem": name, "formulation": kind, "solver": solver} | _warm_row(entry, kind, solver, seconds)
        for name, entry, kind, solver in (tqdm(routes, "comparing", leave=False, unit="row") if progress else routes)
    ]
    return Table(rows, columns=list(COLUMNS)).astype(COLUMNS)


def _named(problems: Any) -> list[tuple[str, Entry]]:
    is_many = isinstance(problems, Iterable) and not isinstance(problems, str)
    entries = list(problems.values() if isinstance(problems, Mapping) else problems) if is_many else [problems]
    if not entries:
        raise InputError("there is nothing to compare. Give at least one problem.")
    for entry in entries:
        if not isinstance(entry, Problem | Formulation):
            raise InputError(
                "compare needs problems, such as SoftMargin(X, y), or their formulations, alone or in a list or "
                f"dict, but got {type(entry).__name__}."
            )
    if isinstance(problems, Mapping):
        return list(zip(map(str, problems), entries, strict=True))
    seen: Counter[tuple[str, str]] = Counter()
    named = []
    for entry in entries:
        name, kind = (repr(entry), "") if isinstance(entry, Problem) else (repr(entry.problem), _kind_of(entry))
        seen[name, kind] += 1
        named.append((name if seen[name, kind] == 1 else f"{name} ({seen[name, kind]})", entry))
    return named


def _chosen(given: Any, allowed: tuple[str, ...], what: str) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not names or not all(isinstance(name, str) and name.lower() in allowed for name in names):
        raise InputError(f"unknown {what} in {given!r}. Choose one or more of {', '.join(allowed)}.")
    return list(dict.fromkeys(name.lower() for name in names))


def _kind_of(formulation: Formulation) -> str:
    return "extended " * formulation.is_extended + formulation.kind


def _routes(entry: Entry, kinds: list[str], solvers: list[str]) -> Iterator[tuple[str, str]]:
    if isinstance(entry, Formulation):
        yield from ((_kind_of(entry), solver) for solver in solvers)
    else:
        yield from ((kind, solver) for kind in kinds for solver in solvers if solver not in ENGINES)
        yield from ((ENGINE_KIND, solver) for solver in solvers if solver in ENGINES)


def _warm_row(entry: Entry, kind: str, solver: str, time_limit: float | None) -> dict[str, Any]:
    """Which loops an engine compiles depends on the data, so a row that had to compile any is run again."""
    if solver not in ENGINES:
        return _row(entry, kind, solver, time_limit)
    from numba.core.event import install_recorder

    with install_recorder("numba:compiler_lock") as compiling:
        row = _row(entry, kind, solver, time_limit)
    return _row(entry, kind, solver, time_limit) if compiling.buffer else row


def _row(entry: Entry, kind: str, solver: str, time_limit: float | None) -> dict[str, Any]:
    # A copy has no Gram matrix yet, so that no row gains from the work of an earlier one.
    problem = entry.altered() if isinstance(entry, Problem) else entry.problem
    target = problem if isinstance(entry, Problem) else entry
    solution, error, began = None, "", time.perf_counter()
    try:
        if isinstance(target, Problem) and kind in KINDS:
            target = getattr(problem, kind)()
        solution = solve(target, solver, time_limit=time_limit)
    except SvmqpError as failure:
        solution = failure.solution if isinstance(failure, NotCertifiedError) else None
        error = f"{type(failure).__name__}: {failure}"
    row = {"seconds": time.perf_counter() - began, "rows": problem.size, "features": problem.X.shape[1]}
    row |= {"certified": not error, "status": "failed", "finished_by": "", "error": error}
    if isinstance(target, Formulation):
        row["variables"], row["constraints"] = target.sizes
    elif solution is not None:
        row["variables"] = problem.standard_dual.size
    return row if solution is None else row | _figures(solution)


def _figures(solution: Solution) -> dict[str, Any]:
    raw, certificate = solution.raw, solution.certificate
    figures = {"status": raw.status, "raw_objective": raw.objective, "iterations": raw.iterations}
    figures |= {"gap": certificate.gap, "finished_by": solution.finished_by}
    if certificate.optimal:
        figures |= {"objective": solution.objective, "margin_width": solution.margin_width}
        figures |= {"support": len(solution.support), **getattr(solution, "counts", {})}
    return figures
