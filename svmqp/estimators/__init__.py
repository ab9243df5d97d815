"""Certified stand-ins for scikit-learn's support vector machines."""

from svmqp.estimators.adapters import Classifier, Regressor
from svmqp.estimators.advice import IndefiniteKernelWarning
from svmqp.estimators.classifiers import SVC, NuSVC
from svmqp.estimators.libsvm import load_libsvm, save_libsvm
from svmqp.estimators.linear import LinearSVC, LinearSVR
from svmqp.estimators.outliers import OneClassSVM
from svmqp.estimators.regressors import SVR, NuSVR
from svmqp.estimators.searching import SVCCV

__all__ = [
    "SVC",
    "SVCCV",
    "SVR",
    "Classifier",
    "IndefiniteKernelWarning",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "Regressor",
    "load_libsvm",
    "save_libsvm",
]
