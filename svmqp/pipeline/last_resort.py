from svmqp.pipeline.exactly import deserves_rationals as deserves_rationals  # TEMP
from svmqp.pipeline.exactly import last_resort as last_resort  # TEMP
