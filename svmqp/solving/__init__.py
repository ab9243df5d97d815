"""From a problem to a certified solution: choose a solver, polish, certify."""

from svmqp.solving.exactly import ExactSolution, solve_exactly
from svmqp.solving.extended_solution import ExtendedSolution
from svmqp.solving.judging import certify
from svmqp.solving.routes import solve

__all__ = ["ExactSolution", "ExtendedSolution", "certify", "solve", "solve_exactly"]
