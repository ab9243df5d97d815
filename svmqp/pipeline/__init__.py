"""From a problem to a certified solution: choose a solver, polish, certify."""

from svmqp.pipeline.any_model import certify, prove, solve_exactly
from svmqp.pipeline.exactly import ExactSolution
from svmqp.pipeline.extended_solution import ExtendedSolution
from svmqp.pipeline.plain import dualize
from svmqp.pipeline.solving import solve

__all__ = ["ExactSolution", "ExtendedSolution", "certify", "dualize", "prove", "solve", "solve_exactly"]
