"""Set blocks as LaTeX."""

import string
from collections.abc import Iterable

from svmqp.teaching.blocks import (
    Block,
    Bullets,
    Figure,
    Formula,
    Heading,
    Math,
    PageBreak,
    Paragraph,
    Span,
    Table,
    Text,
    Verbatim,
)
from svmqp.teaching.markup.tikz import to_tikz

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
_SECTIONS = {2: "section", 3: "subsection", 4: "subsubsection"}


def body(blocks: Iterable[Block]) -> str:
    """The blocks and the macros that they use, for a document that loads the packages."""
    # A blank line before an equation would part it from the words that introduce it.
    content = "".join(("\n" if isinstance(b, Formula) else "\n\n") + _block(b) for b in blocks).lstrip()
    macros = [_FIT, _GLYPH] if r"\svmqpglyph" in content else [_FIT]
    return "\n".join([*macros, "", content, ""])


def document(content: str, preamble: str) -> str:
    """A whole file around a body."""
    engine = _NEEDS_XELATEX if _GLYPH in content and _NEEDS_XELATEX not in preamble else ""
    return f"{engine}{preamble}{_PACKAGES}\n\\begin{{document}}\n{content}\\end{{document}}\n"


def _block(block: Block) -> str:
    match block:
        case Heading(1, text):
            return rf"\begin{{center}}\LARGE\bfseries {_text(text)}\end{{center}}"
        case Heading(level, text):
            return rf"\{_SECTIONS[level]}*{{{_text(text)}}}"
        case Paragraph(text):
            return _text(text)
        case Bullets(items):
            return "\n".join([r"\begin{itemize}", *(rf"\item {_text(i)}" for i in items), r"\end{itemize}"])
        case Formula():
            fitted = f"\\svmqpfit[5em]{{{_SPACING}{_ROOMY}$\\displaystyle\n{block.tex}$}}"
            tag = f"\\tag{{{block.number}}}" if block.number else "\\nonumber"
            return f"\\begin{{equation}}\n{fitted}\n{tag}\n\\end{{equation}}"
        case Figure(caption=caption):
            # A lecturer's own document may lack TikZ, and should still compile.
            picture = f"\\ifdefined\\tikzpicture\n{to_tikz(block)}\n\\else[Load tikz to see the figure.]\\fi"
            return "\n".join(
                [
                    r"{\centering\begin{minipage}{0.85\linewidth}\centering",
                    picture,
                    rf"\par\smallskip{{\small {_text(caption)}\par}}\end{{minipage}}\par}}\smallskip",
                ]
            )
        case PageBreak():
            return r"\clearpage"
        case Table(header, rows):
            head, *lines = (" & ".join(map(_text, row)) + r" \\" for row in (header, *rows))
            begin = rf"\begin{{tabular}}{{{'c' * len(header)}}}"
            tabular = "\n".join([begin, r"\toprule", head, r"\midrule", *lines, r"\bottomrule", r"\end{tabular}"])
            return _centred(tabular, len(rows) <= _LONG_TABLE or r"\frac" in tabular)


def _centred(content: str, is_roomy: bool) -> str:
    """A display that stays on the page of the words that introduce it."""
    fitted = f"\\svmqpfit{{%\n{content}}}"
    spacing = _SPACING + _ROOMY * is_roomy
    return rf"\nopagebreak{{\centering{spacing}{fitted}\par}}\smallskip"


def _text(text: Text) -> str:
    return "".join(map(_span, text))


def _span(span: Span) -> str:
    match span:
        case Math(tex):
            return f"${tex}$"
        case Verbatim():
            return rf"\texttt{{{''.join(map(_character, span.visible))}}}"
        case _:
            return str(span)


def _character(character: str) -> str:
    if character in string.punctuation:
        # By its slot in the typewriter font; the braces also stop ligatures such as "--".
        return character if character in "().=+/" else rf"{{\char{ord(character)}}}"
    if character.isascii() or character in _ACCENTED:
        return character
    return rf"\svmqpglyph{{{ord(character):04X}}}"
