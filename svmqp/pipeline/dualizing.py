from svmqp.pipeline.plain import cvxpy_of as cvxpy_of  # TEMP
from svmqp.pipeline.plain import dualize as dualize  # TEMP
