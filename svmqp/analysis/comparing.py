"""`compare`: one table over problems, formulations and solvers, with held-out scores if they are asked for."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from copy import copy
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from svmqp.analysis.grid_search import Grid, Scoring, Workers, as_list, described
from svmqp.analysis.refitting import Fold, Folds, folds_for, labels_of, problem_of
from svmqp.analysis.tuning import cross_validate, scorer_of
from svmqp.cones.compiling import CONIC_SOLVERS
from svmqp.errors import InputError, NotCertifiedError, SvmqpError
from svmqp.inputs import Data, as_time_limit, as_vector, one_per_row
from svmqp.pipeline import solve
from svmqp.pipeline.extended import declaration_of, declared_kind
from svmqp.pipeline.plain import PlainSolution, plain_problem
from svmqp.pipeline.solution import Solution
from svmqp.problems import Problem, Regression, SoftMargin
from svmqp.problems.formulation import Formulation
from svmqp.problems.lineage import has_dual
from svmqp.runtime import DEFAULT_MEMORY
from svmqp.solvers import ENGINES

if TYPE_CHECKING:
    import cvxpy as cp
    import pandas as pd

    from svmqp.analysis.scoring import Scorer
    from svmqp.duality.dual import LagrangeDual

Entry: TypeAlias = "Problem | Formulation | cp.Problem | LagrangeDual"
Row = dict[str, object]
KINDS = ("primal", "dual")
# What the engines solve, as they read no declaration.
ENGINE_KIND = "standard dual"
# The default limit. OSQP would use all of it on a large problem, whereas with none it soon hands over to polish.
SECONDS = 60
# With more rows than this a route can take seconds.
QUICK_ROWS = 2000
# The standard error of a scorer's test score comes from leaving out each of this many groups of rows.
JACKKNIFE_GROUPS = 40


def compare(
    problems: Entry | Iterable[Entry] | Mapping[Hashable, Entry],
    *,
    formulations: str | Iterable[str] = KINDS,
    solvers: str | Iterable[str] = CONIC_SOLVERS,
    cv: Folds | None = None,
    groups: Data = None,
    test: tuple[Data, Data] | None = None,
    scoring: Scoring = None,
    time_limit: float | Literal["auto"] | None = "auto",
    progress: bool | None = None,
) -> pd.DataFrame:
    """Solve problems by several formulations and solvers, and tabulate the outcomes.

    A route that fails is a row whose `error` says why. Objectives compare between the routes of one problem, and not
    between models, which minimise different things. Across models, read the held-out score.

    Parameters
    ----------
    problems
        A problem, a formulation, a `cvxpy.Problem` or a result of `dualize`; a list of them; or a dict that names them.
    formulations
        Which of "primal" and "dual" to declare for each problem. One that a model lacks is left out, and a formulation
        that you pass is taken as it is.
    solvers
        Any of "clarabel", "osqp", "smo" and "newton". The last two each add one row a problem, as "standard dual". OSQP
        takes only quadratic programs.
    cv
        Score by cross-validation: a number of folds, a scikit-learn splitter, or pairs of training and test rows.
        Entries with the same labels get the same folds, and all routes of one entry share its score. An entry that
        cannot be made on other rows, such as an extended formulation, gets none.
    groups
        Each row's group, for a splitter such as `GroupKFold`.
    test
        Score on this pair (X, y) of held-out rows, in place of `cv`.
    scoring
        A scikit-learn scorer or its name, as in `tune`. By default the accuracy, or R².
    time_limit
        Seconds for each fit, or None. "auto" is 60, but OSQP hands over to polish as soon as it sees that it is slow.
    progress
        Show a bar over the rows, on standard error. By default it shows on more than 2,000 rows of data.

    Returns
    -------
    ComparisonTable
        A DataFrame with one row for each problem, formulation and solver. That class lists the columns.

    Raises
    ------
    InputError
        If an entry, a formulation or a solver is unknown, or the options for scoring do not go together.

    Examples
    --------
    >>> import svmqp
    >>> problem = svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> svmqp.compare({"three points": problem}, solvers="osqp")[["problem", "formulation", "objective", "free"]]
            problem formulation  objective  free
    0  three points      primal       0.25     2
    1  three points        dual       0.25     2
    """
    from tqdm import tqdm

    from svmqp.analysis.tables import COLUMNS, COUNTS, SCORE_COLUMNS, ComparisonTable

    entries = _named(problems)
    kinds = _chosen(formulations, KINDS, "formulation")
    names = _chosen(solvers, (*CONIC_SOLVERS, *ENGINES), "solver")
    limit = SECONDS if time_limit == "auto" else as_time_limit(time_limit)
    scorer = _scorer(cv, groups, test, scoring, limit)
    for solver in names:
        # A first call loads the solver, which is no part of any row's time.
        solve(SoftMargin([[0], [1]], [0, 1]), solver)
    routes = [(name, entry, *route) for name, entry in entries for route in _routes(entry, kinds, names)]
    if progress is None:
        progress = any(_size(entry) > QUICK_ROWS for _, entry in entries)
    rows = []
    for name, entry, kind, solver in (bar := tqdm(routes, "comparing", leave=False, unit="row", disable=not progress)):
        bar.set_postfix_str(f"{kind} by {solver}")
        row, solution = _warm_row(entry, kind, solver, None if (solver, time_limit) == ("osqp", "auto") else limit)
        if scorer and solution and row["certified"]:
            row |= scorer(entry, solution)
        rows.append({"problem": name, "formulation": kind, "solver": solver} | row)
    table = ComparisonTable(rows, columns=[name for name in COLUMNS if scorer or name not in SCORE_COLUMNS])
    if scoring and (metric := scorer_of(scoring)):
        table.insert(table.columns.get_loc("score_std") + 1, "scoring", metric.name)
    return table.astype(dict.fromkeys(COUNTS, "Int64") | {"w_error": float})


def _named(problems: Data) -> list[tuple[str, Entry]]:
    entries = list(problems.values()) if isinstance(problems, Mapping) else as_list(problems)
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
        name = repr(_model_of(entry)) if _model_of(entry) else "CVXPY problem"
        seen[key := (name, _kind_of(entry))] += 1
        named.append((name if seen[key] == 1 else f"{name} ({seen[key]})", entry))
    return named


def _chosen(given: object, allowed: tuple[str, ...], what: str) -> list[str]:
    names = list(dict.fromkeys(str(name).lower() for name in as_list(given)))
    if not names or not set(names) <= set(allowed):
        raise InputError(f"unknown {what} in {given!r}. Choose one or more of {', '.join(allowed)}.")
    return names


def _model_of(entry: Entry) -> Problem | None:
    return entry if isinstance(entry, Problem) else entry.problem if isinstance(entry, Formulation) else None


def _kind_of(entry: Entry) -> str:
    if isinstance(entry, Formulation):
        return "extended " * entry.is_extended + entry.kind
    return "" if isinstance(entry, Problem) else "as written" if plain_problem(entry) is entry else "Lagrange dual"


def _declared_sizes(program: cp.Problem) -> tuple[int, int]:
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
    exists = {"primal": declared_kind(entry) == "primal", "dual": has_dual(entry), ENGINE_KIND: entry.is_standard}
    if not entry.is_standard and set(solvers) & set(ENGINES):
        from svmqp.pipeline.as_read import fits_engines

        exists[ENGINE_KIND] = fits_engines(entry)
    yield from [route for route in routes if exists[route[0]]] or routes


def _warm_row(
    entry: Entry, kind: str, solver: str, time_limit: float | None
) -> tuple[Row, Solution | PlainSolution | None]:
    """Which loops an engine compiles depends on the data, so a row that had to compile any is run again."""
    if solver not in ENGINES:
        return _row(entry, kind, solver, time_limit)
    from numba.core.event import install_recorder

    with install_recorder("numba:compiler_lock") as compiling:
        found = _row(entry, kind, solver, time_limit)
    return _row(entry, kind, solver, time_limit) if compiling.buffer else found


def _row(entry: Entry, kind: str, solver: str, time_limit: float | None) -> tuple[Row, Solution | PlainSolution | None]:
    """The row, and the answer if there is any."""
    # A copy has no Gram matrix yet, so that no row gains from the work of an earlier one.
    target = copy(entry) if isinstance(entry, Problem) else entry
    row: Row = {"status": "failed", "certified": True, "finished_by": "", "notes": "", "error": ""}
    if problem := _model_of(target):
        row["rows"], row["features"] = problem.X.shape
    solution: Solution | PlainSolution | None
    began = time.perf_counter()
    try:
        if isinstance(target, Problem) and kind in KINDS:
            target = _declaration(target, kind)
        solution = solve(target, solver, time_limit=time_limit)
    except SvmqpError as error:
        solution = error.solution if isinstance(error, NotCertifiedError) else None
        row |= {"certified": False, "error": described(error)}
    row["seconds"] = time.perf_counter() - began
    if not isinstance(target, Problem):
        row["variables"], row["constraints"] = _declared_sizes(getattr(target, "cvxpy", target))
    elif solution:
        standard: Any = getattr(solution, "_standard", solution)
        row["variables"] = standard.problem.standard_dual.size
    return row | _figures(solution) if solution else row, solution


def _declaration(problem: Problem, kind: str) -> Formulation:
    if kind == "dual" and not has_dual(problem):
        raise InputError(
            f'{type(problem).__name__} has no dual written for its primal. Ask for formulations="primal", '
            "or compare dualize(problem.primal())."
        )
    declared: Formulation = declaration_of(problem, kind)
    return declared


def _figures(solution: Solution | PlainSolution) -> Row:
    raw = solution.raw
    certificate = solution.certificate
    row: Row = {"status": raw.status, "raw_objective": raw.objective, "iterations": raw.iterations}
    row |= {"gap": certificate.gap, "finished_by": solution.finished_by, "notes": " ".join(certificate.notes)}
    if certificate.optimal:
        # A problem that was solved as written may have no margin, support or categories.
        row |= {"objective": solution.objective, "w_error": certificate.w_error}
        row |= {"margin_width": getattr(solution, "margin_width", np.nan)}
        row |= {"support": len(solution.support)} if hasattr(solution, "support") else {}
        row |= getattr(solution, "counts", {})
    return row


def _scorer(
    cv: Folds | None, groups: Data, test: tuple[Data, Data] | None, scoring: Scoring, time_limit: float | None
) -> Callable[[Entry, Solution | PlainSolution], Row] | None:
    """What gives the score columns of an entry and its certified solution, if any are asked for."""
    if cv is not None and test is not None:
        raise InputError("give either cv or test, as the table has one score.")
    if groups is not None and cv is None:
        raise InputError("groups says which rows a fold keeps together, so it needs cv, such as GroupKFold(5).")
    if test is not None and not (isinstance(test, tuple | list) and len(test) == 2):
        raise InputError(
            f"test must be a pair (X, y) of held-out rows and their labels, but got {type(test).__name__}."
        )
    if cv is None and test is None:
        if scoring is not None:
            raise InputError("scoring says how held-out rows are scored, so it needs cv or test, such as cv=5.")
        return None
    metric = scorer_of(scoring)
    cv = list(cv) if isinstance(cv, Iterator) else cv
    # Entries with the same labels get the same folds, even from a splitter that shuffles without a seed.
    folds: dict[Hashable, list[Fold]] = {}

    @cache  # every route of an entry proves the same optimum, so its folds are fitted once
    def on_folds(problem: Problem) -> Row:
        key = isinstance(problem, Regression), np.unique(labels_of(problem), return_inverse=True)[1].tobytes()
        own = folds.setdefault(key, folds_for(problem, cv, groups))
        board = cross_validate(problem, Grid({}), own, Workers(None, DEFAULT_MEMORY, time_limit), metric)
        return {"score": board.scores.mean(), "score_std": board.scores.std(), "error": board.errors[0]}

    def scored(entry: Entry, solution: Solution | PlainSolution) -> Row:
        try:
            if not isinstance(solution, Solution):
                raise InputError(
                    "a cvxpy.Problem or a Lagrange dual has no data and no f, so it has no score. "
                    "Pass a subclass of Classification or Regression whose primal() declares it."
                )
            if test is None:
                return on_folds(problem_of(entry, "cv"))
            return _by_scorer(metric, solution, *test) if metric else _on_test_set(solution, *test)
        except SvmqpError as error:
            return {"error": described(error)}

    return scored


def _on_test_set(solution: Solution, X: Data, y: Data) -> Row:
    """The spread is the score's standard error."""
    predictions = solution.predict(X)
    score = solution.problem._score(predictions, y, None)
    if isinstance(solution.problem, Regression):
        # R² is a ratio of two means, and these are its terms to first order.
        targets = as_vector(y, len(predictions), "y")
        squares = (targets - targets.mean()) ** 2
        terms = ((targets - predictions) ** 2 - (1 - score) * squares) / (squares.mean() or np.nan)
    else:
        terms = predictions == one_per_row(y, len(predictions), "y")
    return {"score": score, "score_std": terms.std() / np.sqrt(len(terms))}


def _by_scorer(scorer: Scorer, solution: Solution, X: Data, y: Data) -> Row:
    """The spread is the jackknife's estimate of the standard error."""
    points = solution.problem._new_points(X)
    f = solution.decision_function(points)
    labels = one_per_row(y, len(f), "y")
    score = scorer.of_solution(solution, points.copy(), labels, None, f)
    count = min(len(f), JACKKNIFE_GROUPS)
    if count < 2:
        return {"score": score}
    groups = np.random.default_rng(0).permutation(len(f)) % count
    kept = (np.flatnonzero(groups != group) for group in range(count))
    scores = [scorer.of_solution(solution, points[rows], labels[rows], None, f[rows]) for rows in kept]
    return {"score": score, "score_std": np.std(scores) * np.sqrt(count - 1)}
