"""Two-class data from a CSV or LIBSVM file. Every message counts lines and columns from 1, as editors do."""

from svmqp.cli.files.dataset import Dataset
from svmqp.cli.files.reading import read_data

__all__ = ["Dataset", "read_data"]
