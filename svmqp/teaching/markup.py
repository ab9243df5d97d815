"""Set blocks as plain text, as Markdown with `$` mathematics, or as LaTeX."""

import base64
import re
import string
from collections.abc import Callable, Iterable

from svmqp.teaching.blocks import Block, Bullets, Figure, Formula, Heading, Math, Paragraph, Table, Text, Verbatim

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

_SAFE_BETWEEN_BACKTICKS = re.compile(r"[\w .,:;=+()'\"/-]+")

_PACKAGES = r"""\usepackage[a4paper,margin=25mm]{geometry}
\usepackage{amsmath,booktabs,graphicx,tikz}
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.5\baselineskip}
\setlength{\emergencystretch}{0.5\textwidth}"""

# Shrinks a display only if it is taller than the page, or wider than the line less the optional argument.
_FIT = r"""\providecommand{\svmqpfit}[2][0pt]{%
  \resizebox*{!}{\ifdim\totalheight>0.85\textheight 0.85\textheight\else\totalheight\fi}{%
    \resizebox{\ifdim\width>\dimexpr\linewidth-#1\relax\dimexpr\linewidth-#1\relax\else\width\fi}{!}{#2}}}"""

# Fandol comes with TeX. The others come with Linux, Windows and macOS, and have the rarer characters too.
_FONTS = ("[FandolSong-Regular.otf]", "Noto Serif CJK SC", "Noto Sans CJK SC", "SimSun", "Songti SC")
_TRY_EACH_FONT = "".join(rf"\svmqptry{{{font}}}{{#1}}" for font in _FONTS)
# TeX stops at a character that its font lacks, or drops it silently. This takes the first font that has the
# character, and prints the code point if there is none. With interchar tokens on, ctex would override the choice.
_GLYPH = (
    r"""\ifdefined\XeTeXversion
  \providecommand{\svmqptry}[2]{\ifx\svmqpfound\empty
    \font\svmqpfont="#1" at 1em \iffontchar\svmqpfont"#2 \def\svmqpfound{\svmqpfont\char"#2}\fi\fi}
  \providecommand{\svmqpglyph}[1]{{\suppressfontnotfounderror=1 \XeTeXinterchartokenstate=0 \def\svmqpfound{}%
    """
    + _TRY_EACH_FONT
    + r"""%
    \ifx\svmqpfound\empty[U+#1]\else\svmqpfound\fi}\allowbreak}
\else
  \providecommand{\svmqpglyph}[1]{[U+#1]\allowbreak}
\fi"""
)
# Editors and latexmk wrappers read this line to choose the engine.
_NEEDS_XELATEX = "% !TEX program = xelatex\n"

# The letters of Latin-1 and Latin Extended-A that every engine can set.
_ACCENTED = {c for c in map(chr, range(0xC0, 0x17F)) if c.isalpha()} - set("ĦħĸĿŀŉŦŧĲĳ")
_SPACING = r"\linespread{1}\selectfont\setlength{\jot}{5pt}"
# Rows need more height for fractions and Chinese, but a long table must fit its page.
_LONG_TABLE = 30
_ROOMY = r"\def\arraystretch{1.35}"


def _joined(text: Text, verbatim: Callable[[str], str], mathematics: Callable[[str], str] = "${}$".format) -> str:
    return "".join(
        mathematics(span.tex)
        if isinstance(span, Math)
        else verbatim(span.visible)
        if isinstance(span, Verbatim)
        else span
        for span in text
    )


def plain_text(text: Text) -> str:
    """In Unicode, for a terminal."""
    return _joined(text, str, plain_mathematics)


def plain_mathematics(tex: str) -> str:
    """It knows only the TeX that titles, marks and labels use."""
    tex = re.sub(r"\\frac\{(\d+)\}\{(\d+)\}", r"\1/\2", tex)
    tex = re.sub(r"([_^])(?:\{([^}]*)\}|(\w))", lambda s: (s[2] or s[3]).translate(_SCRIPTS[s[1]]), tex)
    return re.sub(r"\\([a-z]+| )", lambda name: _SYMBOLS[name[1]], tex).replace("-", "−")


def markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_markdown_block, blocks)) + "\n"


def _markdown_block(block: Block) -> str:
    match block:
        case Heading(level, text):
            return f"{'#' * level} {_markdown_text(text)}"
        case Paragraph(text):
            return _markdown_text(text)
        case Bullets(items, is_numbered):
            return "\n".join(f"{f'{k}.' if is_numbered else '-'} {_markdown_text(i)}" for k, i in enumerate(items, 1))
        case Formula(number=number):
            return f"$$\n{block.tex}\n" + f"\\tag{{{number}}}\n" * bool(number) + "$$"
        case Figure(svg, _, caption):
            image = base64.b64encode(svg.encode()).decode()
            return f"![](data:image/svg+xml;base64,{image})\n\n{_markdown_text(caption)}"
        case Table(header, rows):
            rule = ((":-:",),) * len(header)
            return "\n".join(f"| {' | '.join(map(_markdown_text, row))} |" for row in (header, rule, *rows))
    return "---"


def _markdown_text(text: Text) -> str:
    # A bar in a user's letter would end a table's cell.
    return _joined(text, _code, lambda tex: f"${tex}$".replace("{|}", r"{\vert}"))


def _code(text: str) -> str:
    if _SAFE_BETWEEN_BACKTICKS.fullmatch(text):
        return f"`{text}`"
    # Jupyter looks for mathematics before it parses Markdown, so backticks alone do not protect
    # "$" or "\begin". No parser reads a character reference as markup, and MathJax skips <code>.
    return "<code>" + "".join(f"&#{ord(c)};" if c in string.punctuation else c for c in text) + "</code>"


def latex_body(blocks: Iterable[Block]) -> str:
    """The blocks and the macros that they use, for a document that loads the packages."""
    # A blank line before an equation would part it from the words that introduce it.
    content = "\n\n".join(map(_latex_block, blocks)).replace("\n\\begin{equation}", "\\begin{equation}")
    macros = f"{_FIT}\n{_GLYPH}" if r"\svmqpglyph" in content else _FIT
    return f"{macros}\n\n{content}\n"


def latex_file(body: str, preamble: str) -> str:
    engine = _NEEDS_XELATEX if _GLYPH in body and _NEEDS_XELATEX not in preamble else ""
    return f"{engine}{preamble}{_PACKAGES}\n\\begin{{document}}\n{body}\\end{{document}}\n"


def _latex_block(block: Block) -> str:
    match block:
        case Heading(1, text):
            return rf"\begin{{center}}\LARGE\bfseries {_latex_text(text)}\end{{center}}"
        case Heading(level, text):
            return rf"\{'sub' * (level - 2)}section*{{{_latex_text(text)}}}"
        case Paragraph(text):
            return _latex_text(text)
        case Bullets(items, is_numbered):
            kind = "{enumerate}" if is_numbered else "{itemize}"
            return "\n".join([rf"\begin{kind}", *(rf"\item {_latex_text(i)}" for i in items), rf"\end{kind}"])
        case Formula(number=number):
            tag = f"\\tag{{{number}}}" if number else "\\nonumber"
            return (
                f"\\begin{{equation}}\n\\svmqpfit[5em]{{{_SPACING}{_ROOMY}$\\displaystyle\n{block.tex}$}}\n"
                f"{tag}\n\\end{{equation}}"
            )
        case Figure(_, tikz, caption):
            # A lecturer's own document may lack TikZ, and should still compile.
            return (
                "{\\centering\\begin{minipage}{0.85\\linewidth}\\centering\n"
                f"\\ifdefined\\tikzpicture\n{tikz}\n\\else[Load tikz to see the figure.]\\fi\n"
                rf"\par\smallskip{{\small {_latex_text(caption)}\par}}\end{{minipage}}\par}}\smallskip"
            )
        case Table(header, rows):
            head, *lines = (" & ".join(map(_latex_text, row)) + " \\\\\n" for row in (header, *rows))
            body = "".join(lines)
            stretch = _ROOMY if len(rows) <= _LONG_TABLE or r"\frac" in body else ""
            # It stays on the page of the words that introduce it.
            return (
                f"\\nopagebreak{{\\centering{_SPACING}{stretch}\\svmqpfit{{%\n"
                f"\\begin{{tabular}}{{{'c' * len(header)}}}\n\\toprule\n{head}\\midrule\n{body}\\bottomrule\n"
                r"\end{tabular}}\par}\smallskip"
            )
    return r"\clearpage"


def _latex_text(text: Text) -> str:
    return _joined(text, lambda verbatim: rf"\texttt{{{''.join(map(_character, verbatim))}}}")


def _character(character: str) -> str:
    if character in string.punctuation:
        # By its slot in the typewriter font; the braces also stop ligatures such as "--".
        return character if character in "().=+/" else rf"{{\char{ord(character)}}}"
    if character.isascii() or character in _ACCENTED:
        return character
    return rf"\svmqpglyph{{{ord(character):04X}}}"
