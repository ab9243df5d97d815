"""Set text and simple mathematics in plain Unicode, for a terminal or a figure's labels."""

import re

from svmqp.teaching.blocks import Math, Text, Verbatim

_SYMBOLS = {
    "alpha": "α",
    "nu": "ν",
    "rho": "ρ",
    "varepsilon": "ε",
    "sum": "Σ",
    "ge": "≥",
    "le": "≤",
    "ne": "≠",
    "cdot": "·",
    "times": "×",
    "infty": "∞",
    "ldots": "…",
    "left": "",
    "right": "",
    " ": " ",
}
_SCRIPTS = {"_": str.maketrans("0123456789ij", "₀₁₂₃₄₅₆₇₈₉ᵢⱼ"), "^": str.maketrans("0123456789()-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁽⁾⁻")}


def mathematics(tex: str) -> str:
    """It knows only the TeX that titles, marks and labels use."""
    tex = re.sub(r"\\frac\{(\d+)\}\{(\d+)\}", r"\1/\2", tex)
    tex = re.sub(r"([_^])(?:\{([^}]*)\}|(\w))", lambda s: (s[2] or s[3]).translate(_SCRIPTS[s[1]]), tex)
    return re.sub(r"\\([a-z]+| )", lambda name: _SYMBOLS[name[1]], tex).replace("-", "−")


def text(spans: Text) -> str:
    return "".join(
        mathematics(span.tex) if isinstance(span, Math) else span.visible if isinstance(span, Verbatim) else str(span)
        for span in spans
    )
