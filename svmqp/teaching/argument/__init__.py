"""The general argument from a model's primal to its dual, for any number of points."""
