from svmqp.problems.dataset import Geometry as Geometry  # TEMP
from svmqp.problems.dataset import geometry_of as geometry_of  # TEMP
from svmqp.problems.dataset import require_declarable as require_declarable  # TEMP
