"""The command `svmqp`."""

from svmqp.cli.command import main as main
