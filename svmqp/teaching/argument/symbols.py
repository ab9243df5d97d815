"""The symbols of the general argument.

The vectors w, c and x are commuting symbols. That is sound because no term holds more than two of them and
the inner product is symmetric and bilinear: `w * x[i]` is w·xᵢ, and `w**2` is ‖w‖².
"""

import sympy as sp

n = sp.Symbol("n", integer=True, positive=True)
i, j = sp.symbols("i j", integer=True)
w, centre, point = sp.symbols("w c x")
b, rho, epsilon, squared_radius, t, u = map(sp.Symbol, ["b", r"\rho", r"\varepsilon", "R^2", "t", "u"])
C, nu, S, norm = (sp.Symbol(name, positive=True) for name in ["C", r"\nu", "S", r"\lVert w \rVert"])
f = sp.Symbol("f(x)", real=True)
x, y, K, costs, weights, alpha, beta = map(sp.IndexedBase, ["x", "y", "K", "C", "s", r"\alpha", r"\beta"])


def indexed(letter: str, mark: str = "") -> sp.Indexed:
    """A Greek letter for each point, such as αᵢ or αᵢ*."""
    return sp.IndexedBase(f"\\{letter}" + (f"^{{{mark}}}" if mark else ""))[i]


def total(term: sp.Expr) -> sp.Expr:
    """The sum of a term over the points, with whatever does not depend on the point taken outside."""
    if term == 0:
        return sp.S.Zero
    if term.could_extract_minus_sign() and all(part.could_extract_minus_sign() for part in sp.Add.make_args(term)):
        return -total(-term)
    outside, inside = term.as_independent(i, as_Add=False)
    return outside * sp.Sum(inside, (i, 1, n))
