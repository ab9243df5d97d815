from svmqp.problems.families import Classification as Classification  # TEMP
from svmqp.problems.families import Labelled as Labelled  # TEMP
