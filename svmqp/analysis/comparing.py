"""`compare`: one table over problems, formulations and solvers."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from svmqp.analysis.comparing_scores import SCORE_COLUMNS, scorer_for
from svmqp.cones.compiling import CONIC_SOLVERS
from svmqp.errors import InputError, NotCertifiedError, SvmqpError
from svmqp.inputs import Data, as_time_limit
from svmqp.pipeline import solve
from svmqp.pipeline.extended import declaration_of, declared_kind
from svmqp.pipeline.plain import plain_problem
from svmqp.pipeline.solution import Solution
from svmqp.problems import Problem, SoftMargin
from svmqp.problems.formulation import Formulation
from svmqp.qp.dual import CATEGORY_NAMES
from svmqp.solvers.table import ENGINES

if TYPE_CHECKING:
    import pandas as pd

# A problem, a formulation, a cvxpy.Problem or a result of `dualize`.
Entry = Any
KINDS = ("primal", "dual")
# What the engines solve, as they read no declaration.
ENGINE_KIND = "standard dual"
# The default limit. OSQP would use all of it on a large problem, whereas with none it soon hands over to polish.
SECONDS = 60
# With more rows than this a route can take seconds.
QUICK_ROWS = 2000
# Counts may be missing, and "Int64" keeps the others whole.
COLUMNS = {
    **dict.fromkeys(("problem", "formulation", "solver"), "object"),
    **dict.fromkeys(("rows", "features", "variables", "constraints"), "Int64"),
    "status": "object",
    "certified": "bool",
    **dict.fromkeys(("raw_objective", "objective", "gap"), "float64"),
    **dict.fromkeys(SCORE_COLUMNS, "float64"),
    "iterations": "Int64",
    **dict.fromkeys(("seconds", "margin_width"), "float64"),
    **dict.fromkeys(("support", *CATEGORY_NAMES), "Int64"),
    **dict.fromkeys(("finished_by", "notes", "error"), "object"),
}


def compare(
    problems: Entry | Iterable[Entry] | Mapping[Any, Entry],
    *,
    formulations: str | Iterable[str] = KINDS,
    solvers: str | Iterable[str] = CONIC_SOLVERS,
    cv: Any = None,
    groups: Data = None,
    test: tuple[Data, Data] | None = None,
    time_limit: float | Literal["auto"] | None = "auto",
    progress: bool | None = None,
) -> pd.DataFrame:
    """One row for each problem, formulation and solver. A route that fails is a row whose `error` says why.

    `problems` is a problem, a formulation or a cvxpy.Problem, a list of them, or a dict that names them. `solvers`
    may include "smo" and "newton". With scikit-learn's `cv` and `groups`, or with `test` = (X, y), each row has a
    held-out `score` and its spread. `time_limit` is the seconds allowed to each fit: by default 60, but OSQP hands
    over to polish as soon as it sees that it is slow.
    `progress` shows a bar over the rows, by default where the data is large.

    >>> from svmqp import HardMargin
    >>> table = compare({"three points": HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])}, solvers="osqp")
    >>> table[["problem", "formulation", "objective", "free"]]
            problem formulation  objective  free
    0  three points      primal       0.25     2
    1  three points        dual       0.25     2
    """
    from tqdm import tqdm

    from svmqp.analysis.comparing_table import ComparisonTable

    entries, kinds = _named(problems), _chosen(formulations, KINDS, "formulation")
    names = _chosen(solvers, (*CONIC_SOLVERS, *ENGINES), "solver")
    limits = dict.fromkeys((*names, None), SECONDS if time_limit == "auto" else as_time_limit(time_limit))
    limits |= {"osqp": None} if time_limit == "auto" else {}
    scorer = scorer_for(cv, groups, test, limits[None])
    for solver in names:
        # A first call loads the solver, which is no part of any row's time.
        solve(SoftMargin([[0], [1]], [0, 1]), solver)
    routes = [(name, entry, *route) for name, entry in entries for route in _routes(entry, kinds, names)]
    if progress is None:
        progress = any(_size(entry) > QUICK_ROWS for _, entry in entries)
    rows = []
    for name, entry, kind, solver in (bar := tqdm(routes, "comparing", leave=False, unit="row", disable=not progress)):
        bar.set_postfix_str(f"{kind} by {solver}")
        row, solution = _warm_row(entry, kind, solver, limits[solver])
        try:
            row |= scorer(entry, solution) if scorer else {}
        except SvmqpError as failure:
            row["error"] = row["error"] or f"{type(failure).__name__}: {failure}"
        rows.append({"problem": name, "formulation": kind, "solver": solver} | row)
    columns = {name: kind for name, kind in COLUMNS.items() if scorer or name not in SCORE_COLUMNS}
    return ComparisonTable(rows, columns=list(columns)).astype(columns)


def _named(problems: Any) -> list[tuple[str, Entry]]:
    is_many = isinstance(problems, Iterable) and not isinstance(problems, str)
    entries = list(problems.values() if isinstance(problems, Mapping) else problems) if is_many else [problems]
    if not entries:
        raise InputError("there is nothing to compare. Give at least one problem.")
    for entry in entries:
        if not isinstance(entry, Problem | Formulation) and plain_problem(entry) is None:
            raise InputError(
                "compare needs problems, such as SoftMargin(X, y), their formulations or cvxpy.Problems, alone or in "
                f"a list or dict, but got {type(entry).__name__}."
            )
    if isinstance(problems, Mapping):
        return list(zip(map(str, problems), entries, strict=True))
    seen: Counter[tuple[str, str]] = Counter()
    named = []
    for entry in entries:
        name, kind = repr(problem) if (problem := _model_of(entry)) else "CVXPY problem", _kind_of(entry)
        seen[name, kind] += 1
        named.append((name if seen[name, kind] == 1 else f"{name} ({seen[name, kind]})", entry))
    return named


def _chosen(given: Any, allowed: tuple[str, ...], what: str) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not names or not all(isinstance(name, str) and name.lower() in allowed for name in names):
        raise InputError(f"unknown {what} in {given!r}. Choose one or more of {', '.join(allowed)}.")
    return list(dict.fromkeys(name.lower() for name in names))


def _model_of(entry: Entry) -> Problem | None:
    return entry if isinstance(entry, Problem) else entry.problem if isinstance(entry, Formulation) else None


def _kind_of(entry: Entry) -> str:
    if isinstance(entry, Formulation):
        return "extended " * entry.is_extended + entry.kind
    return "" if isinstance(entry, Problem) else "as written" if plain_problem(entry) is entry else "Lagrange dual"


def _declared_sizes(program: Any) -> tuple[int, int]:
    return sum(variable.size for variable in program.variables()), sum(each.size for each in program.constraints)


def _size(entry: Entry) -> int:
    return problem.size if (problem := _model_of(entry)) else max(_declared_sizes(plain_problem(entry)))


def _routes(entry: Entry, kinds: list[str], solvers: list[str]) -> Iterator[tuple[str, str]]:
    if not isinstance(entry, Problem):
        yield from ((_kind_of(entry), solver) for solver in solvers)
        return
    routes = [(kind, solver) for kind in kinds for solver in solvers if solver not in ENGINES]
    routes += [(ENGINE_KIND, solver) for solver in solvers if solver in ENGINES]
    # A route that the model lacks is left out. If nothing else was asked for, its row says why it failed.
    exists = {"primal": declared_kind(entry) == "primal", "dual": entry.has_dual, ENGINE_KIND: entry.is_standard}
    yield from [route for route in routes if exists[route[0]]] or routes


def _warm_row(entry: Entry, kind: str, solver: str, time_limit: float | None) -> tuple[dict[str, Any], Any]:
    """Which loops an engine compiles depends on the data, so a row that had to compile any is run again."""
    if solver not in ENGINES:
        return _row(entry, kind, solver, time_limit)
    from numba.core.event import install_recorder

    with install_recorder("numba:compiler_lock") as compiling:
        found = _row(entry, kind, solver, time_limit)
    return _row(entry, kind, solver, time_limit) if compiling.buffer else found


def _row(entry: Entry, kind: str, solver: str, time_limit: float | None) -> tuple[dict[str, Any], Any]:
    """The row, and the solution if it is certified."""
    # A copy has no Gram matrix yet, so that no row gains from the work of an earlier one.
    target = entry.altered() if isinstance(entry, Problem) else entry
    problem, solution, error, began = _model_of(target), None, "", time.perf_counter()
    try:
        if isinstance(target, Problem) and kind in KINDS:
            target = _declaration(target, kind)
        solution = solve(target, solver, time_limit=time_limit)
    except SvmqpError as failure:
        solution = failure.solution if isinstance(failure, NotCertifiedError) else None
        error = f"{type(failure).__name__}: {failure}"
    row: dict[str, Any] = {"seconds": time.perf_counter() - began}
    row |= {"certified": not error, "status": "failed", "finished_by": "", "notes": "", "error": error}
    if problem:
        row |= {"rows": problem.size, "features": problem.X.shape[1]}
    if not isinstance(target, Problem):
        row["variables"], row["constraints"] = _declared_sizes(getattr(target, "cvxpy", target))
    elif solution is not None:
        row["variables"] = target.standard_dual.size
    return row if solution is None else row | _figures(solution), None if error else solution


def _declaration(problem: Problem, kind: str) -> Formulation:
    if kind == "dual" and not problem.has_dual:
        raise InputError(
            f'{type(problem).__name__} has no dual written for its primal. Ask for formulations="primal", '
            "or compare dualize(problem.primal())."
        )
    return declaration_of(problem, kind)  # type: ignore[no-any-return]


def _figures(solution: Solution) -> dict[str, Any]:
    raw, certificate = solution.raw, solution.certificate
    figures = {"status": raw.status, "raw_objective": raw.objective, "iterations": raw.iterations}
    figures |= {"gap": certificate.gap, "finished_by": solution.finished_by, "notes": " ".join(certificate.notes)}
    if certificate.optimal:
        # A problem that was solved as written may have no margin, support or categories.
        figures |= {"objective": solution.objective, "margin_width": getattr(solution, "margin_width", None)}
        figures |= {"support": len(solution.support)} if hasattr(solution, "support") else {}
        figures |= getattr(solution, "counts", {})
    return figures
