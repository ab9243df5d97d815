"""LIBSVM's model files, as svm-train writes them and svm-predict reads them."""

from svmqp.estimators.libsvm.loading import load_libsvm
from svmqp.estimators.libsvm.saving import save_libsvm

__all__ = ["load_libsvm", "save_libsvm"]
