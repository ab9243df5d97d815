from svmqp.cones.expressions import entry as entry  # TEMP
from svmqp.cones.expressions import written as written  # TEMP
