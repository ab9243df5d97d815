from svmqp.solvers.attempt import Attempt as Attempt  # TEMP
