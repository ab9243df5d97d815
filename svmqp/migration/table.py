"""Every name that a pickle of an earlier release can hold, and what builds today's object from it.

All are given as text, so that nothing is imported until a pickle asks for it.
"""

from collections.abc import Callable
from types import SimpleNamespace

from svmqp.runtime.saving import State

# How to know a state of an earlier release, and the function that converts it.
Conversion = tuple[Callable[[State], bool], str]

_SOLUTIONS = "svmqp.migration.solutions"
_CONVERTERS = "svmqp.migration.converters"


def _moved(package: str, homes: dict[str, str]) -> dict[str, str]:
    """The names that were in these modules of svmqp, and are now found in `package`."""
    return {f"svmqp.{home}.{name}": f"{package}.{name}" for home, names in homes.items() for name in names.split()}


# A pickle names a class by the file that it stood in. Since 0.2.0 it has the public name, which needs no entry.
HEIRS: dict[str, str] = {
    **_moved(
        "svmqp",
        {
            "problems.epsilon_regression": "EpsilonRegression",
            "problems.hard_margin": "HardMargin",
            "problems.nu_classification": "NuClassification",
            "problems.nu_regression": "NuRegression",
            "problems.one_class": "OneClass",
            "problems.soft_margin": "SoftMargin",
            "qp.certificate": "Certificate Violation",
            "qp.dual": "Category",
            "qp.formulation": "Dual Primal",
            "kernels.exact": "ExactSum",
            "solution": "Raw Solution",
            "solving.exactly": "ExactSolution solve_exactly",
            "solving.extended_solution": "ExtendedSolution",
            "solving.judging": "certify",
            "solving.routes": "solve",
        },
    ),
    **_moved(
        "svmqp.kernels",
        {"kernels.formulas": "Linear Polynomial RBF Sigmoid", "kernels.supplied": "Clipped Custom Precomputed"},
    ),
    **_moved(
        "svmqp.estimators",
        {
            "estimators.classifiers": "NuSVC SVC",
            "estimators.outliers": "OneClassSVM",
            "estimators.regressors": "NuSVR SVR",
        },
    ),
    **_moved(
        "svmqp.analysis",
        {
            "analysis.auditing": "Audit",
            "analysis.comparing_table": "Table",
            "analysis.crosscheck": "Comparison CrossCheck",
            "analysis.path": "Event RegularizationPath",
        },
    ),
    **_moved(
        "svmqp.teaching",
        {"teaching.derivation": "Derivation", "teaching.document": "Document", "teaching.exercises": "Exercise"},
    ),
    # Inner classes that are still as they were. The converter of their owner reads them.
    **_moved("svmqp.teaching.blocks", {"teaching.blocks": "Bullets Formula Heading Math Paragraph Table Verbatim"}),
    **_moved("svmqp.analysis.path_tracing", {"analysis.path_tracing": "Trace"}),
    # Inner classes that are gone.
    **_moved(
        _CONVERTERS,
        {
            "estimators.functions": "FormulaSums",
            "kernels.features": "Hyperplane",
            "kernels.named": "Constant",
            "kernels.stored": "ColumnSum FunctionSum",
            "kernels.tiled": "KernelSum",
            "kernels.tiles": "Link Points Tiles",
            "solution": "Predictor",
        },
    ),
    "svmqp.kernels.compiled.CompiledTiles": f"{_CONVERTERS}.Tiles",
    # Inner classes that are gone, and only held their fields.
    **dict.fromkeys(
        _moved(
            "",
            {
                "analysis.auditing_models": "Fitted",
                "estimators.functions": "ColumnSums FunctionSums NoSums",
                "estimators.multiclass": "Binary OneVsOne OneVsRest",
                "kernels.supplied": "_Spectrum",
                "solution": "Optimum",
                "solvers.rational": "ExactOptimum",
            },
        ),
        "types.SimpleNamespace",
    ),
}


def _lacks(field: str) -> Callable[[State], bool]:
    return lambda state: field not in state


# The classes whose fields have changed, each with its conversions, oldest first. A subclass has its parent's.
CONVERSIONS: dict[str, list[Conversion]] = {
    "svmqp.Solution": [
        (_lacks("offsets"), f"{_SOLUTIONS}.solution"),
        (lambda state: state["certificate"].w_error is None, f"{_SOLUTIONS}.rejudged"),
    ],
    "svmqp.ExtendedSolution": [(_lacks("offsets"), f"{_SOLUTIONS}.extended_solution")],
    "svmqp.ExactSolution": [(_lacks("offsets"), f"{_SOLUTIONS}.exact_solution")],
    "svmqp.Formulation": [(_lacks("origin"), f"{_CONVERTERS}.formulation")],
    "svmqp.kernels.Clipped": [(lambda state: isinstance(state["spectrum"], SimpleNamespace), f"{_CONVERTERS}.clipped")],
    "svmqp.errors.NotCertifiedError": [(_lacks("cause"), f"{_CONVERTERS}.not_certified_error")],
    "svmqp.analysis.Audit": [(_lacks("kind"), f"{_CONVERTERS}.audit")],
    "svmqp.analysis.RegularizationPath": [(lambda state: not isinstance(state["trace"], dict), f"{_CONVERTERS}.path")],
    "svmqp.teaching.Document": [(_lacks("title"), f"{_CONVERTERS}.document")],
    "svmqp.estimators.base.BaseSVM": [
        (lambda state: "_sums" in state, f"{_CONVERTERS}.estimator_of_0_1"),
        (lambda state: "intercept_" in state and "_predictors" not in state, f"{_CONVERTERS}.estimator_of_0_2"),
    ],
}
