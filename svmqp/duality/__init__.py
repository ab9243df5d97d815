"""The dual of a formulation, derived on its expression tree."""
