"""`svmqp check` and `svmqp demo`: a cross-check, told in terms of the command's options and the file's lines."""

from __future__ import annotations

import json
import re
import sys
from argparse import Namespace
from dataclasses import asdict, fields, replace

import numpy as np
from scipy import sparse

from svmqp import kernels
from svmqp.analysis import CrossCheck, cross_check
from svmqp.cli.command import AGREES, NO_AGREEMENT, Outcome, failure
from svmqp.cli.files.dataset import Dataset, Places, Request, quoted
from svmqp.cli.files.reading import read_data
from svmqp.cli.options import KERNEL_PARAMETERS
from svmqp.errors import (
    IndefiniteKernelError,
    InputError,
    NotCertifiedError,
    NotSeparableError,
    SvmqpError,
    TooLargeError,
)
from svmqp.gram.operator import DENSE_ROWS
from svmqp.inputs import dense
from svmqp.problems import HardMargin, SoftMargin

DEFAULT_DEGREE = 3
# Centring fills in a sparse matrix's zeros. This many values take 160 MB.
MOST_CENTRED = 20_000_000
# Sparse text data has millions of weights, which would bury the rest of the record.
MOST_WEIGHTS = 100_000


def check_file(options: Namespace) -> Outcome:
    kernel = _kernel(options)
    given = vars(options) | {"precomputed": options.kernel == "precomputed"}
    data = read_data(options.file, **{field.name: given[field.name] for field in fields(Request)})
    if options.standardize:
        data = _standardized(data, options)
    return _check(options.file, data, kernel, None if options.hard else options.C, options)


def demo(options: Namespace) -> Outcome:
    """A problem small enough to solve by hand, then real data."""
    from sklearn.datasets import load_iris

    note = "(3, 3) and (4, 3) against (1, 1). By hand: α = (1/4, 0, 1/4), w = (1/2, 1/2), b = −2."
    points = Dataset(np.array([[3, 3], [4, 3], [1, 1]]), np.array([1, 1, -1]), Places(np.arange(1, 4), "row"), (note,))
    iris = load_iris()
    rows = np.flatnonzero(iris.target)
    note = "The two species that overlap, from the copy that ships with scikit-learn."
    flowers = Dataset(iris.data[rows], iris.target_names[iris.target[rows]], Places(rows + 1, "row"), (note,))
    first = _check("Three points", points, kernels.Linear(), None, options)
    second = _check("Iris flowers", flowers, kernels.RBF(gamma=0.5), 1.0, options)
    leading = second if second.status and not first.status else first
    report = (
        "Each problem is solved twice, as a primal and as a dual. Both must match the certified optimum.\n\n"
        f"{first.report}\n\n{second.report}\n\nTry your own data: svmqp check FILE"
    )
    return replace(leading, record=leading.record | {"checks": [first.record, second.record]}, report=report)


def _kernel(options: Namespace) -> kernels.Kernel:
    given = {name: value for name in KERNEL_PARAMETERS["polynomial"] if (value := getattr(options, name)) is not None}
    for name in given:
        if name not in KERNEL_PARAMETERS[options.kernel]:
            takers = " or ".join(kernel for kernel, names in KERNEL_PARAMETERS.items() if name in names)
            raise InputError(f"the {options.kernel} kernel has no --{name}. Leave it out, or use --kernel {takers}.")
    if options.kernel == "polynomial":
        given.setdefault("degree", DEFAULT_DEGREE)
    kind = kernels.RBF if options.kernel == "rbf" else getattr(kernels, options.kernel.title())
    return kernels.Clipped(kind(**given)) if options.clip else kind(**given)


def _standardized(data: Dataset, options: Namespace) -> Dataset:
    from sklearn.preprocessing import StandardScaler

    if options.kernel == "precomputed":
        raise InputError("--standardize is for features, but --kernel precomputed reads kernel values. Leave it out.")
    size = data.X.shape[0] * data.X.shape[1]
    if not sparse.issparse(data.X) or size <= MOST_CENTRED:
        X = StandardScaler().fit_transform(dense(data.X))
        note = "Standardised each feature to mean 0 and standard deviation 1. w and b are in those units."
    elif options.kernel in ("linear", "rbf") and not options.clip:
        X = StandardScaler(with_mean=False).fit_transform(data.X)
        note = "Standardised each feature to standard deviation 1, and kept it sparse: centring would change only b."
    else:
        raise TooLargeError(
            f"centred, the sparse features would be {size:,} values, and the limit is {MOST_CENTRED:,}. Leave out "
            "--standardize, or use --kernel linear or rbf with no --clip, which need no centring."
        )
    return replace(data, X=X, notes=(*data.notes, note))


def _check(title: str, data: Dataset, kernel: kernels.Kernel, C: float | None, options: Namespace) -> Outcome:
    """Cross-check the soft margin at C, or the hard margin if C is None. The report is headed by what was read."""
    progress = bool(sys.stderr and sys.stderr.isatty()) if options.progress is None else options.progress
    try:
        problem = HardMargin(data.X, data.y, kernel) if C is None else SoftMargin(data.X, data.y, C, kernel)
        result = cross_check(problem, options.solver, time_limit=options.time_limit, progress=progress)
        outcome = _report(result, data, options)
    except SvmqpError as error:
        outcome = _explain(error, data, options)
    rows, features = data.X.shape
    negative, positive = data.classes
    source = {
        "name": title,
        "rows": rows,
        "features": features,
        "classes": data.classes,
        "notes": data.notes,
        "columns": data.names or None,
    }
    heading = f"{title}: {rows:,} rows × {features:,} features; f > 0 means {positive!r}, f < 0 means {negative!r}"
    # JSON has no arrays of NumPy's, and no NaN or infinity.
    text = json.dumps(outcome.record | {"data": source}, default=lambda array: array.tolist())
    record = json.loads(text, parse_constant=lambda _: None)
    return replace(outcome, record=record, report="\n".join([heading, *data.notes, outcome.report]).rstrip())


def _report(result: CrossCheck, data: Dataset, options: Namespace) -> Outcome:
    at_fault = list(map(data.name, result.columns_at_fault))
    # The library's advice counts the columns of X from 0, which are not the file's, and knows no options.
    advice = _advice(at_fault, options)
    result = replace(result, notes=tuple(re.sub("To help the solvers.*", lambda _: advice, n) for n in result.notes))
    optimum = result.optimum
    w = getattr(optimum, "w", None)
    record = {
        **_members(result, "ok verdict solver aggregated"),
        **_members(optimum, "objective b counts b_interval margin_width"),
        "w": None if w is None or len(w) > MOST_WEIGHTS else w,
        "problem": repr(optimum.problem),
        "certificate": asdict(result.certificate),
        "comparisons": [asdict(comparison) | {"ok": comparison.ok} for comparison in result.comparisons],
        "columns_at_fault": at_fault,
        "notes": list(dict.fromkeys([*result.notes, *result.certificate.notes])),
    }
    for kind, solution in (("primal", result.primal), ("dual", result.dual)):
        record[kind] = solution and _members(solution.raw, "status objective b iterations seconds")
    report = repr(result)
    if w is not None:
        entries = np.array2string(w, max_line_width=120, precision=6, threshold=6, separator=", ", suppress_small=True)
        report += f"\nw = {entries}"
    return Outcome(AGREES if result.ok else NO_AGREEMENT, record, report)


def _members(owner: object, names: str) -> dict[str, object]:
    return {name: getattr(owner, name) for name in names.split()}


def _advice(at_fault: list[str], options: Namespace) -> str:
    applies = {
        f"--standardize, as the scale of {quoted(at_fault)} is far from 1": at_fault,
        "a --C nearer to 1": options.C != 1,
        "a longer --time-limit": options.time_limit,
        "the other --solver": True,
    }
    return f"To help the solvers, try {'; or '.join(filter(applies.get, applies))}."


def _explain(error: SvmqpError, data: Dataset, options: Namespace) -> Outcome:
    """An error that has no fields to word advice from is raised again as it is."""
    standardize = "" if options.standardize or options.kernel == "precomputed" else "--standardize, or "
    match error:
        case NotSeparableError(witness=witness):
            rows = np.flatnonzero(witness.weights)
            sides = []
            for label in data.classes:
                side = rows[data.y[rows] == label]
                sides.append(f"{'a weighted mean of ' * (len(side) > 1)}{data.places[side]} (label {label!r})")
            message = (
                f"the classes are not separable: {' coincides with '.join(sides)}"
                f"{'' if witness.exact else ', to within rounding'}. Use --C in place of --hard, or another --kernel."
            )
            by_line = {"lines": data.lines[rows], "weights": witness.weights[rows], "exact": witness.exact}
            return failure(NO_AGREEMENT, "not separable", message, witness=by_line)
        case IndefiniteKernelError(eigenvalue=eigenvalue):
            remedy = "Repair it with --clip, or use" if len(data.y) <= DENSE_ROWS else "Use"
            message = (
                f"the kernel is indefinite: its Gram matrix has an eigenvalue of {eigenvalue:.3g} or lower, so the "
                f"problem is not convex and has no dual. {remedy} another --kernel."
            )
            return failure(NO_AGREEMENT, "indefinite", message, eigenvalue=eigenvalue)
        case NotCertifiedError():
            certificate = error.solution.certificate
            if error.cause == "time":
                reason = f"time ran out at a relative gap of {certificate.gap:.1e}. Raise --time-limit"
            else:
                reason = (
                    f"float64 cannot settle this problem: the relative gap is {certificate.gap:.1e}, and rounding "
                    f"alone could explain {certificate.rounding:.1e}. Use {standardize}"
                    f"{'--C in place of --hard' if options.hard else 'a lower --C'}"
                )
            message = " ".join([f"no answer was certified: {reason}.", *certificate.notes])
            return failure(NO_AGREEMENT, "not certified", message, certificate=asdict(certificate))
        case InputError(cause="asymmetry", rows=(i, j)):
            one, other = (f"{data.places[a]}, {data.name(b)} is {data.X[a, b]:.12g}" for a, b in ((i, j), (j, i)))
            raise InputError(
                f"the Gram matrix is not symmetric: {one}, but {other}. "
                "Correct it, or choose another --kernel if these are features."
            ) from None
        case InputError(cause="overflow", rows=(row,)):
            raise InputError(
                f"the kernel overflows at {data.places[row]}. Use {standardize}a lower --gamma or --degree."
            ) from None
        case TooLargeError() if error.unit:
            job, remedy = ("--clip", "Leave it out, or use") if options.clip else ("a cross-check", "Use")
            raise TooLargeError(
                f"{job} is limited to {error.limit:,} {error.unit}, and the data has {error.size:,}. "
                f"{remedy} fewer {error.unit}."
            ) from None
    raise error
