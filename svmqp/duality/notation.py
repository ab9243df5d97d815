"""The two ways of writing mathematics, Unicode text and LaTeX, from one table.

The LaTeX needs only amsmath and amssymb, and stays within what MathJax and KaTeX also know.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple
from unicodedata import normalize

# Each form as text and as LaTeX. #0, #1, … are its arguments. A form that is named for a CVXPY atom prints that atom.
FORMS = {
    "<=": ("≤", r"\le"),
    ">=": ("≥", r"\ge"),
    ">>": ("⪰", r"\succeq"),
    "=": ("=", "="),
    "minus": ("−", "-"),
    "negative": ("−", "{-}"),
    "equal": ("[#0 = #1]", "[#0 = #1]"),
    "gap": (" ", r"\,"),
    "entrywise": ("∘", r" \circ "),
    "ones": ("𝟏", r"\mathbf{1}"),
    "infinity": ("∞", r"\infty"),
    "scientific": ("#0e#1", r"#0 \cdot 10^{#1}"),
    "fraction": ("#0/#1", r"\frac{#0}{#1}"),
    "group": ("(#0)", r"\left(#0\right)"),
    "transposed": ("#0ᵀ", r"#0^\top "),
    "inner": ("⟨#0, #1⟩", r"\left\langle #0, #1\right\rangle "),
    "sum": ("Σ", r"\sum"),
    "max": ("max", r"\max"),
    "min": ("min", r"\min"),
    "in": ("#0∈#1", r"#0 \in #1"),
    "for all": ("#0  for all #1", r"#0 \quad \text{for all } #1"),
    "entries": ("(#0 : all #1)", r"\left(#0 : \text{all } #1\right)"),
    "range": ("(#0, …, #1)", r"(#0, \dots, #1)"),
    "shape": ("#0 × #1", r"#0 \times #1"),
    "call": ("#0(#1)", r"#0\left(#1\right)"),
    "norm": ("‖#0‖", r"\left\lVert #0\right\rVert "),
    "abs": ("|#0|", r"\left\lvert #0\right\rvert "),
    "sqrt": ("√(#0)", r"\sqrt{#0}"),
    "exp": ("exp(#0)", r"\exp\left(#0\right)"),
    "log": ("log(#0)", r"\log\left(#0\right)"),
    "log1p": ("log(1 + #0)", r"\log\left(1 + #0\right)"),
    "logistic": ("log(1 + exp(#0))", r"\log\left(1 + \exp\left(#0\right)\right)"),
    "maximum": ("max(#0)", r"\max\left(#0\right)"),
    "minimum": ("min(#0)", r"\min\left(#0\right)"),
    "trace": ("tr(#0)", r"\operatorname{tr}\left(#0\right)"),
    "diag_vec": ("diag(#0)", r"\operatorname{diag}\left(#0\right)"),
    "diag_mat": ("diag(#0)", r"\operatorname{diag}\left(#0\right)"),
    "log_det": ("log det(#0)", r"\log\det\left(#0\right)"),
    "lambda_max": ("λₘₐₓ(#0)", r"\lambda_{\max}\left(#0\right)"),
    "normnuc": ("‖#0‖_*", r"\left\lVert #0\right\rVert_*"),
    "sigma_max": ("σₘₐₓ(#0)", r"\sigma_{\max}\left(#0\right)"),
    "member": ("(#0) ∈ #1", r"\left(#0\right) \in #1"),
    "function": ("f(#0) = #1", "f(#0) = #1"),
    "continued": ("  #0", r"\quad {} #0"),
}
GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "  # noqa: SIM905
        "omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega".split(),
        strict=True,
    )
)
# What a name may hold in LaTeX's math mode, besides ASCII letters and digits.
ESCAPES = (
    {character: f"\\{character}" for character in "_$%&#{} "}
    | {character: f"{{{character}}}" for character in "<>/=.,:;!?()[]|@"}
    | {
        "+": "+",
        "-": "-",
        "*": "*",
        "\\": r"\backslash ",
        "~": r"{\sim}",
        "^": r"{\wedge}",
        "′": r"\prime ",
        "'": r"{}^\prime{}",
    }
    | {character: f"\\{name} " for character, name in GREEK.items()}
)
ACCENTS = {
    "\u0300": "grave",
    "\u0301": "acute",
    "\u0302": "hat",
    "\u0303": "tilde",
    "\u0304": "bar",
    "\u0308": "ddot",
    "\u030c": "check",
}
LOWERED = dict(zip("0123456789+-,()ijklmnprst∞", "₀₁₂₃₄₅₆₇₈₉₊₋,₍₎ᵢⱼₖₗₘₙₚᵣₛₜ∞", strict=True))
RAISED = dict(zip("0123456789+-−*′", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻*′", strict=True))
SIGN = r"(?<!^ )(?<!\{\}) (?=(?:[-+−=≤≥]|\\le|\\ge) )"
# What adds little or nothing to the width of a line of LaTeX, as a short script.
UNSPACED = r"\\(left|right|bigg.|mathrm|text)\b|[_^](\{[^}]{,3}\})?"
OPENING = r"[\[({⟨]|\\(?:langle|lVert|lvert)"
CLOSING = r"[\])}⟩]|\\(?:rangle|rVert|rvert)"


class Letter(NamedTuple):
    """A symbol as it is read, such as α, 1 and * for α₁*."""

    base: str
    below: str = ""
    above: str = ""


class Text:
    column = 0
    # The most characters on one line of a formula.
    width = 88

    def form(self, name: str, *arguments: object) -> str:
        return re.sub(r"#(\d)", lambda slot: str(arguments[int(slot[1])]), FORMS[name][self.column])

    def word(self, name: str) -> str:
        """A user's name, which stays text whatever it holds."""
        return " ".join(name.split())

    def scripts(self, base: str, below: str = "", above: str = "") -> str:
        return base + _shifted(below, LOWERED, "_") + _shifted(above, RAISED, "^")

    def letter(self, letter: Letter, *indices: str) -> str:
        """A letter, or with `indices` an entry of it."""
        below = ("" if all(len(index) == 1 and index.islower() for index in indices) else ",").join(indices)
        return self.scripts(
            self.word(letter.base), ",".join(filter(None, [self.word(letter.below), below])), self.word(letter.above)
        )

    def prose(self, sentence: str, *formulas: object) -> str:
        """A sentence of ours, with a formula at each {}."""
        return sentence.format(*formulas)

    def length(self, formula: str) -> float:
        return len(formula)

    def broken(self, formula: str) -> list[str]:
        """A long formula in lines, which begin at a sign outside all brackets."""
        pieces = [part for piece in _cut(formula, OPENING, CLOSING) for part in self._parts(piece)]
        lines = pieces[:1]
        for piece in pieces[1:]:
            if self.length(f"{lines[-1]} {piece}") <= self.width:
                lines[-1] += f" {piece}"
            else:
                lines.append(self.form("continued", piece))
        return lines

    def _parts(self, term: str) -> list[str]:
        return [term]

    def table(self, rows: Sequence[tuple[str, str]]) -> str:
        return self._aligned([row for label, formula in rows for row in labelled(label, self.broken(formula))])

    def _aligned(self, rows: list[tuple[str, str]]) -> str:
        indent = max(len(label) for label, _ in rows)
        return "\n".join(f"{label:{indent}}  {formula}".rstrip() for label, formula in rows)


class Latex(Text):
    column = 1
    # What fits beside a label on a page of the article class.
    width = 45

    def form(self, name: str, *arguments: object) -> str:
        """Brackets grow only around what is tall."""
        written = super().form(name, *arguments)
        return written if re.search(r"\\sum|\\frac", written) else re.sub(r"\\(left|right)\b", "", written)

    def word(self, name: str) -> str:
        written = "".join(map(_escaped, super().word(name)))
        return rf"\mathrm{{{written}}}" if len(name) > 1 and not name.isdigit() and name.strip("+-*′") else written

    def scripts(self, base: str, below: str = "", above: str = "") -> str:
        base = base.rstrip() if (below or above) and not base.endswith("\\ ") else base
        return base + f"_{{{below.strip()}}}" * bool(below) + f"^{{{above}}}" * bool(above)

    def prose(self, sentence: str, *formulas: object) -> str:
        return "{}".join(rf"\text{{{{{words}}}}}" * bool(words) for words in sentence.split("{}")).format(*formulas)

    def length(self, formula: str) -> float:
        """In characters of ordinary width."""
        formula = re.sub(UNSPACED, "", formula.replace(r"\sum", "Sum"))
        glyphs = re.findall(r"\\[a-zA-Z]+|[^{} \\]", formula)
        return len(glyphs) + len(re.findall("[-+=]", formula))

    def _parts(self, term: str) -> list[str]:
        """A term that would pass the margin is cut within its brackets. Only those of a fixed size can span lines."""
        if self.length(term) <= self.width:
            return [term]
        return _cut(re.sub(r"\\(l|r)(?:eft|ight)\b", r"\\bigg\1", term), r"[\[{]", r"[\]}]")

    def _aligned(self, rows: list[tuple[str, str]]) -> str:
        lines = (rf"\text{{{label}}}\quad " * bool(label) + f"& {formula}" for label, formula in rows)
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"


def labelled(label: str, lines: Sequence[str]) -> list[tuple[str, str]]:
    """Rows for a table, of which the first has the label."""
    return [("" if position else label, line) for position, line in enumerate(lines)]


def _cut(formula: str, opening: str, closing: str) -> list[str]:
    """At each sign outside these brackets."""
    pieces: list[str] = []
    is_open = False
    for piece in re.split(SIGN, formula):
        pieces.append(f"{pieces.pop()} {piece}" if is_open else piece)
        last = pieces[-1]
        is_open = len(re.findall(opening, last)) > len(re.findall(closing, last)) or last.count("‖") % 2 == 1
    return pieces


def _shifted(script: str, small: dict[str, str], mark: str) -> str:
    if set(script) <= small.keys():
        return "".join(map(small.__getitem__, script))
    return f"{mark}{script}" if len(script) == 1 else f"{mark}{{{script}}}"


def _escaped(character: str) -> str:
    """Math mode has no glyph for most of Unicode, so such a character is written as its code point."""
    base, *marks = list(normalize("NFKD", character))
    if len(marks) == 1 and marks[0] in ACCENTS:
        return rf"\{ACCENTS[marks[0]]}{{{_escaped(base)}}}"
    character = base if character.isalpha() and not marks else character
    if character.isascii() and character.isalnum():
        return character
    return ESCAPES.get(character, rf"{{\scriptstyle[\mathrm{{U{{+}}{ord(character):04X}}}]}}")


def with_glyphs(latex: str) -> str:
    """With the characters beyond ASCII in place of their code points."""
    code_point = r"\\scriptstyle\[\\mathrm\{U\{\+\}(?!00[0-7])(\w+)\}\]"
    return re.sub(code_point, lambda found: rf"\text{{{chr(int(found[1], 16))}}}", latex)


TEXT = Text()
LATEX = Latex()
