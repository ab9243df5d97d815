"""Certified stand-ins for scikit-learn's support vector machines."""

from svmqp.estimators.classifiers import SVC, NuSVC
from svmqp.estimators.outliers import OneClassSVM
from svmqp.estimators.regressors import SVR, NuSVR

__all__ = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"]
