from svmqp.problems.families import Regression as Regression  # TEMP
