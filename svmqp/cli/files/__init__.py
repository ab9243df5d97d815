"""Two-class data from a file. Every message counts lines and columns from 1, as editors do."""

from svmqp.cli.files.dataset import Dataset
from svmqp.cli.files.reading import read_data
from svmqp.cli.files.request import Request

__all__ = ["Dataset", "Request", "read_data"]
