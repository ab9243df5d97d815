"""The command `svmqp`."""

from svmqp.cli.command import main

__all__ = ["main"]
