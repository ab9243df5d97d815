"""Support vector machines as convex programs you can read, solve and prove.

Declare a problem, and `solve` it. The answer comes with a certificate of optimality, or is an error that says what to
do. `help` on any name below gives its parameters and an example.

>>> import svmqp
>>> problem = svmqp.SoftMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=1)
>>> solution = svmqp.solve(problem)
>>> solution.w.round(9), round(solution.b, 9), solution.certificate.optimal
(array([0.5, 0.5]), -2.0, True)
>>> svmqp.cross_check(problem).verdict
'agree'

Declare
    Two classes: `HardMargin`, `SoftMargin`, `NuClassification`, `SparseMargin`, `RobustMargin`.
    More classes: `CrammerSinger`. Outliers: `OneClass`, `SVDD`.
    Regression: `EpsilonRegression`, `NuRegression`, `LossRegression`.
    Each has a `primal()` and a `dual()` in CVXPY. The modules `kernels` and `losses` have the parts.
Write your own
    Subclass `Classification`, `Regression` or `Multiclass` with a `primal()`, or extend a `Formulation`.
    `dualize` derives the dual of any convex CVXPY problem, as a problem, as text and in LaTeX.
Solve
    `solve` returns a `Solution`. `solve_exactly` works in fractions, and `regularization_path` for every C at once.
Check
    `cross_check` holds a primal against a dual, and `audit` judges an SVM that another library fitted.
    `certify` judges multipliers from anywhere, and `prove` gives a proof that can be checked without svmqp.
Choose
    `tune` searches C and γ, `leave_one_out` refits without each row, and `compare` sets models side by side.
Teach
    `derive` writes a handout, and `smo_steps` works SMO by hand. `exercise` and `class_set` set and mark homework.
    `playground` is a notebook widget, and the module `plots` draws the pictures.
Work with other tools
    The module `estimators` has `SVC` and its kin for scikit-learn, and reads and writes LIBSVM's model files.
    In a shell, `svmqp --help` lists the commands.

The errors that svmqp raises are subclasses of `SvmqpError`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from svmqp.runtime.saving import answer_for_retired_modules

answer_for_retired_modules()

if TYPE_CHECKING:
    from svmqp import estimators as estimators
    from svmqp import kernels as kernels
    from svmqp import losses as losses
    from svmqp import plots as plots
    from svmqp.analysis import audit as audit
    from svmqp.analysis import compare as compare
    from svmqp.analysis import cross_check as cross_check
    from svmqp.analysis import leave_one_out as leave_one_out
    from svmqp.analysis import regularization_path as regularization_path
    from svmqp.analysis import tune as tune
    from svmqp.cones.compiling import ConicRun as ConicRun
    from svmqp.duality.dual import LagrangeDual as LagrangeDual
    from svmqp.errors import IndefiniteKernelError as IndefiniteKernelError
    from svmqp.errors import InputError as InputError
    from svmqp.errors import NoMeaningError as NoMeaningError
    from svmqp.errors import NotCertifiedError as NotCertifiedError
    from svmqp.errors import NotSeparableError as NotSeparableError
    from svmqp.errors import SvmqpError as SvmqpError
    from svmqp.errors import TooLargeError as TooLargeError
    from svmqp.errors import ZeroMarginError as ZeroMarginError
    from svmqp.gram.exact import ExactSum as ExactSum
    from svmqp.gram.expansion import Expansion as Expansion
    from svmqp.pipeline import certify as certify
    from svmqp.pipeline import dualize as dualize
    from svmqp.pipeline import prove as prove
    from svmqp.pipeline import solve as solve
    from svmqp.pipeline import solve_exactly as solve_exactly
    from svmqp.pipeline.exactly import ExactSolution as ExactSolution
    from svmqp.pipeline.extended_solution import ExtendedSolution as ExtendedSolution
    from svmqp.pipeline.plain import PlainSolution as PlainSolution
    from svmqp.pipeline.proving import Proof as Proof
    from svmqp.pipeline.solution import Raw as Raw
    from svmqp.pipeline.solution import Solution as Solution
    from svmqp.problems import SVDD as SVDD
    from svmqp.problems import Classification as Classification
    from svmqp.problems import CrammerSinger as CrammerSinger
    from svmqp.problems import EpsilonRegression as EpsilonRegression
    from svmqp.problems import HardMargin as HardMargin
    from svmqp.problems import LossRegression as LossRegression
    from svmqp.problems import Multiclass as Multiclass
    from svmqp.problems import NuClassification as NuClassification
    from svmqp.problems import NuRegression as NuRegression
    from svmqp.problems import OneClass as OneClass
    from svmqp.problems import Regression as Regression
    from svmqp.problems import RobustMargin as RobustMargin
    from svmqp.problems import SoftMargin as SoftMargin
    from svmqp.problems import SparseMargin as SparseMargin
    from svmqp.problems.formulation import Dual as Dual
    from svmqp.problems.formulation import Formulation as Formulation
    from svmqp.problems.formulation import Primal as Primal
    from svmqp.problems.standard_form import StandardForm as StandardForm
    from svmqp.qp.certificate import Certificate as Certificate
    from svmqp.qp.certificate import Violation as Violation
    from svmqp.qp.dual import Category as Category
    from svmqp.teaching import class_set as class_set
    from svmqp.teaching import derive as derive
    from svmqp.teaching import exercise as exercise
    from svmqp.teaching import smo_steps as smo_steps
    from svmqp.widgets.playground import playground as playground
else:
    # Each name loads on first use, so that importing the package takes no time.
    _PACKAGES = ("estimators", "kernels", "losses", "plots")
    _HOMES = {
        "analysis": "audit compare cross_check leave_one_out regularization_path tune",
        "errors": "IndefiniteKernelError InputError NotCertifiedError NotSeparableError SvmqpError TooLargeError "
        "NoMeaningError ZeroMarginError",
        "problems": "EpsilonRegression HardMargin LossRegression NuClassification NuRegression "
        "OneClass SoftMargin SVDD SparseMargin RobustMargin CrammerSinger Classification Multiclass Regression",
        "qp.certificate": "Certificate Violation",
        "qp.dual": "Category",
        "problems.formulation": "Dual Formulation Primal",
        "problems.standard_form": "StandardForm",
        "pipeline.solution": "Raw Solution",
        "cones.compiling": "ConicRun",
        "duality.dual": "LagrangeDual",
        "gram.exact": "ExactSum",
        "gram.expansion": "Expansion",
        "pipeline.exactly": "ExactSolution",
        "pipeline.extended_solution": "ExtendedSolution",
        "pipeline.plain": "PlainSolution",
        "pipeline.proving": "Proof",
        "pipeline": "certify dualize prove solve solve_exactly",
        "teaching": "class_set derive exercise smo_steps",
        "widgets": "playground",
    }
    _MODULE_OF = {name: module for module, names in _HOMES.items() for name in names.split()}
    __all__ = [*_PACKAGES, *_MODULE_OF]

    def __getattr__(name):
        if name in _PACKAGES:
            return import_module(f"svmqp.{name}")
        if name == "__version__":
            return import_module("importlib.metadata").version("svmqp")
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'svmqp' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"svmqp.{_MODULE_OF[name]}"), name)
        return globals()[name]

    def __dir__():
        return sorted(__all__)
