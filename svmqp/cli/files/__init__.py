"""Two-class data from a file. Every message counts lines and columns from 1, as editors do."""

from svmqp.cli.files.dataset import Dataset as Dataset
from svmqp.cli.files.dataset import Request as Request
from svmqp.cli.files.reading import read_data as read_data
