"""The solvers. Each takes a Formulation or the standard dual, and returns an answer that nobody trusts."""
