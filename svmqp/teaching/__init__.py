"""Derivations, SMO by hand and homework, computed from a problem and set as Markdown or LaTeX."""

from svmqp.teaching.derivation import Derivation, derive
from svmqp.teaching.exercises import ClassSet, Exercise, Sheets, class_set, exercise
from svmqp.teaching.handout import Document
from svmqp.teaching.marking import Marking, Slip
from svmqp.teaching.smo import SmoStep
from svmqp.teaching.smo_run import SmoRun, smo_steps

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
