from svmqp.cones.answering import Found as Found  # TEMP
from svmqp.cones.answering import search as search  # TEMP
