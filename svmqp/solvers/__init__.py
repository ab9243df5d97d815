"""Solvers of the standard dual. They know no model, and nobody trusts their answers."""

# The compiled solvers: `kernel_engine` and `newton`. Importing either loads Numba.
ENGINES = ("smo", "newton")
