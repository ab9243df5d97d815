from svmqp.problems.families import Novelty as Novelty  # TEMP
