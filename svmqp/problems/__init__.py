"""One file a model: its CVXPY primal, its CVXPY dual, and its standard dual, each written by hand."""

from svmqp.problems.base import Problem
from svmqp.problems.classification import Classification
from svmqp.problems.epsilon_regression import EpsilonRegression
from svmqp.problems.hard_margin import HardMargin
from svmqp.problems.loss_regression import LossRegression
from svmqp.problems.nu_classification import NuClassification
from svmqp.problems.nu_regression import NuRegression
from svmqp.problems.one_class import OneClass
from svmqp.problems.regression import Regression
from svmqp.problems.soft_margin import SoftMargin
from svmqp.problems.svdd import SVDD

__all__ = [
    "SVDD",
    "Classification",
    "EpsilonRegression",
    "HardMargin",
    "LossRegression",
    "NuClassification",
    "NuRegression",
    "OneClass",
    "Problem",
    "Regression",
    "SoftMargin",
]
