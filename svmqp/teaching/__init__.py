"""Derivations and exercises, computed from a problem and set as Markdown or LaTeX."""

from svmqp.teaching.derivation import Derivation, derive
from svmqp.teaching.document import Document
from svmqp.teaching.exercises import Exercise, exercise

__all__ = ["Derivation", "Document", "Exercise", "derive", "exercise"]
