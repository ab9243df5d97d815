"""`svmqp check`: from a file and options to a cross-check."""

from __future__ import annotations

import sys
from argparse import Namespace
from typing import Any

from svmqp import kernels
from svmqp.analysis.crosscheck import cross_check
from svmqp.cli import reports
from svmqp.cli.files import Dataset, read_data
from svmqp.cli.files.gram import in_lines, without_serial_numbers
from svmqp.cli.options import KERNEL_PARAMETERS
from svmqp.cli.outcome import Outcome
from svmqp.errors import IndefiniteKernelError, InputError, NotCertifiedError, NotSeparableError
from svmqp.problems import HardMargin, SoftMargin

FILE_OPTIONS = ("label", "ignore", "header", "skip", "separator", "decimal", "encoding", "format", "zero_based")
DEFAULT_DEGREE = 3


def run(options: Namespace) -> Outcome:
    kernel = _kernel(options)
    data = read_data(options.file, **{name: getattr(options, name) for name in FILE_OPTIONS})
    if kernel.takes_gram:
        data = without_serial_numbers(data)
    return check(options.file, data, kernel, None if options.hard else options.C, options)


def check(title: str, data: Dataset, kernel: kernels.Kernel, C: float | None, options: Namespace) -> Outcome:
    """Cross-check the soft margin at C, or the hard margin if C is None."""
    in_terminal = sys.stderr is not None and sys.stderr.isatty()
    progress = in_terminal if options.progress is None else options.progress
    try:
        problem = HardMargin(data.X, data.y, kernel) if C is None else SoftMargin(data.X, data.y, C, kernel)
        outcome = reports.of_check(
            cross_check(problem, options.solver, time_limit=options.time_limit, progress=progress)
        )
    except InputError as error:
        raise in_lines(error, data) from None
    except NotSeparableError as error:
        outcome = reports.of_inseparable(error, data)
    except IndefiniteKernelError as error:
        outcome = reports.of_indefinite(error)
    except NotCertifiedError as error:
        outcome = reports.of_uncertified(error)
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
