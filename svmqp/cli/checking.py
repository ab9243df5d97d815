"""`svmqp check`: from a file and options to a cross-check."""

from __future__ import annotations

import sys
from argparse import Namespace
from dataclasses import fields
from typing import Any

from svmqp import kernels
from svmqp.analysis.crosscheck import cross_check
from svmqp.cli import failures, reports
from svmqp.cli.files import Dataset, Request, read_data
from svmqp.cli.options import KERNEL_PARAMETERS
from svmqp.cli.outcome import Outcome
from svmqp.cli.scaling import standardized
from svmqp.errors import InputError, SvmqpError
from svmqp.problems import HardMargin, SoftMargin

DEFAULT_DEGREE = 3


def run(options: Namespace) -> Outcome:
    kernel = _kernel(options)
    given = vars(options) | {"precomputed": kernel.takes_gram}
    data = read_data(options.file, **{field.name: given[field.name] for field in fields(Request)})
    if options.standardize:
        data = standardized(data, kernel)
    return check(options.file, data, kernel, None if options.hard else options.C, options)


def check(title: str, data: Dataset, kernel: kernels.Kernel, C: float | None, options: Namespace) -> Outcome:
    """Cross-check the soft margin at C, or the hard margin if C is None."""
    in_terminal = sys.stderr is not None and sys.stderr.isatty()
    progress = in_terminal if options.progress is None else options.progress
    try:
        problem = HardMargin(data.X, data.y, kernel) if C is None else SoftMargin(data.X, data.y, C, kernel)
        result = cross_check(problem, options.solver, time_limit=options.time_limit, progress=progress)
        outcome = reports.of_check(result, data, options)
    except SvmqpError as error:
        outcome = failures.explain(error, data, options)
    return reports.with_source(outcome, title, data)


def _kernel(options: Namespace) -> kernels.Kernel:
    values = {name: getattr(options, name) for name in KERNEL_PARAMETERS["polynomial"]}
    given: dict[str, Any] = {name: value for name, value in values.items() if value is not None}
    for name in given:
        if name not in KERNEL_PARAMETERS[options.kernel]:
            takers = " or ".join(kernel for kernel, names in KERNEL_PARAMETERS.items() if name in names)
            raise InputError(f"the {options.kernel} kernel has no --{name}. Leave it out, or use --kernel {takers}.")
    if options.kernel == "polynomial":
        given.setdefault("degree", DEFAULT_DEGREE)
    kinds = (kernels.Linear, kernels.Polynomial, kernels.RBF, kernels.Sigmoid, kernels.Precomputed)
    kernel = next(kind for kind in kinds if kind.__name__.lower() == options.kernel)(**given)
    return kernels.Clipped(kernel) if options.clip else kernel
