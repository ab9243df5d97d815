"""One file a model: its CVXPY primal, its CVXPY dual and any standard dual, each written by hand."""

from svmqp.problems.base import Problem as Problem
from svmqp.problems.crammer_singer import CrammerSinger as CrammerSinger
from svmqp.problems.epsilon_regression import EpsilonRegression as EpsilonRegression
from svmqp.problems.families import Classification as Classification
from svmqp.problems.families import Regression as Regression
from svmqp.problems.hard_margin import HardMargin as HardMargin
from svmqp.problems.loss_regression import LossRegression as LossRegression
from svmqp.problems.multiclass import Multiclass as Multiclass
from svmqp.problems.nu_classification import NuClassification as NuClassification
from svmqp.problems.nu_regression import NuRegression as NuRegression
from svmqp.problems.one_class import OneClass as OneClass
from svmqp.problems.robust_margin import RobustMargin as RobustMargin
from svmqp.problems.soft_margin import SoftMargin as SoftMargin
from svmqp.problems.sparse_margin import SparseMargin as SparseMargin
from svmqp.problems.svdd import SVDD as SVDD
