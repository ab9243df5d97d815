"""The Gram matrix as an operator, and the expansions Σ coef · K that predict."""
