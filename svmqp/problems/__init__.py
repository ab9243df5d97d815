"""One file a model: its CVXPY primal, its CVXPY dual and any standard dual, each written by hand."""

from svmqp.problems.base import Problem
from svmqp.problems.classification import Classification
from svmqp.problems.crammer_singer import CrammerSinger
from svmqp.problems.epsilon_regression import EpsilonRegression
from svmqp.problems.hard_margin import HardMargin
from svmqp.problems.loss_regression import LossRegression
from svmqp.problems.multiclass import Multiclass
from svmqp.problems.nu_classification import NuClassification
from svmqp.problems.nu_regression import NuRegression
from svmqp.problems.one_class import OneClass
from svmqp.problems.regression import Regression
from svmqp.problems.robust_margin import RobustMargin
from svmqp.problems.soft_margin import SoftMargin
from svmqp.problems.sparse_margin import SparseMargin
from svmqp.problems.svdd import SVDD

__all__ = [
    "SVDD",
    "Classification",
    "CrammerSinger",
    "EpsilonRegression",
    "HardMargin",
    "LossRegression",
    "Multiclass",
    "NuClassification",
    "NuRegression",
    "OneClass",
    "Problem",
    "Regression",
    "RobustMargin",
    "SoftMargin",
    "SparseMargin",
]
