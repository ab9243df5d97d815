from svmqp.cones.dualizing import Lagrangian as Lagrangian  # TEMP
from svmqp.cones.dualizing import LinkedDual as LinkedDual  # TEMP
