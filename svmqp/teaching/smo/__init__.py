"""The textbook's SMO in fractions."""
