from svmqp.migration.converters import ColumnSum as ColumnSum  # TEMP
from svmqp.migration.converters import Hyperplane as Hyperplane  # TEMP
from svmqp.migration.converters import KernelSum as KernelSum  # TEMP
