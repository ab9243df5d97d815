"""Derivations, SMO by hand and homework, computed from a problem and set as Markdown or LaTeX."""

from svmqp.teaching.class_sets import ClassSet, Sheets, class_set
from svmqp.teaching.derivation import Derivation, derive
from svmqp.teaching.document import Document
from svmqp.teaching.exercises import Exercise, exercise
from svmqp.teaching.homework.marking import Marking, Slip
from svmqp.teaching.smo.run import SmoRun, smo_steps
from svmqp.teaching.smo.steps import SmoStep

__all__ = [
    "ClassSet",
    "Derivation",
    "Document",
    "Exercise",
    "Marking",
    "Sheets",
    "Slip",
    "SmoRun",
    "SmoStep",
    "class_set",
    "derive",
    "exercise",
    "smo_steps",
]
