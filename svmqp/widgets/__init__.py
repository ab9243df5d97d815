"""What runs live in a notebook."""

from svmqp.widgets.playground import playground

__all__ = ["playground"]
