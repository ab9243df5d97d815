from svmqp.pipeline.engines import engine_for as engine_for  # TEMP
from svmqp.solvers import ENGINES as ENGINES  # TEMP
