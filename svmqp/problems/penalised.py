from svmqp.problems.base import Problem as Penalised  # TEMP

__all__ = ["Penalised"]  # TEMP
