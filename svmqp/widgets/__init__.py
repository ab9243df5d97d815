"""What answers its reader in a running notebook."""

from svmqp.widgets.check import check
from svmqp.widgets.playground import playground

__all__ = ["check", "playground"]
