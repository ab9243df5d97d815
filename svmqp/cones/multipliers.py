from svmqp.cones.compiling import Placement as Placement  # TEMP
from svmqp.cones.compiling import flattened as flattened  # TEMP
from svmqp.cones.compiling import placements as placements  # TEMP
