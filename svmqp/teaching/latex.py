"""Set blocks as LaTeX."""

import string
from collections.abc import Iterable

from svmqp.teaching.blocks import (
    Block,
    Bullets,
    Formula,
    Heading,
    Math,
    Paragraph,
    Span,
    Table,
    Text,
    Verbatim,
)

_PACKAGES = r"""\usepackage[a4paper,margin=25mm]{geometry}
\usepackage{amsmath,booktabs,graphicx}
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.5\baselineskip}
\setlength{\emergencystretch}{0.5\textwidth}"""

# Shrinks a table or a formula only if it is wider or taller than the page.
_FIT = r"""\providecommand{\svmqpfit}[1]{%
  \resizebox*{!}{\ifdim\totalheight>0.85\textheight 0.85\textheight\else\totalheight\fi}{%
    \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}}}"""

# TeX stops at a character that its fonts lack, or drops it silently. This prints the code point instead.
_GLYPH = r"""\ifdefined\XeTeXversion
  {\suppressfontnotfounderror=1 \global\font\svmqpfont="[FandolSong-Regular.otf]" at 10.5pt}
  \providecommand{\svmqpglyph}[1]{\iffontchar\svmqpfont"#1 {\svmqpfont\char"#1}\else[U+#1]\fi\allowbreak}
\else
  \providecommand{\svmqpglyph}[1]{[U+#1]\allowbreak}
\fi"""

# The letters of Latin-1 and Latin Extended-A that every engine can set.
_ACCENTED = {c for c in map(chr, range(0xC0, 0x17F)) if c.isalpha()} - set("ĦħĸĿŀŉŦŧĲĳ")
_SECTIONS = {2: "section", 3: "subsection"}


def body(blocks: Iterable[Block]) -> str:
    """The blocks and the macros that they use, for a document that loads amsmath, booktabs and graphicx."""
    content = "\n\n".join(map(_block, blocks))
    macros = [_FIT, _GLYPH] if r"\svmqpglyph" in content else [_FIT]
    return "\n".join([*macros, "", content, ""])


def document(blocks: Iterable[Block], preamble: str) -> str:
    return f"{preamble}{_PACKAGES}\n\\begin{{document}}\n{body(blocks)}\\end{{document}}\n"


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
            return _centred(f"$\\displaystyle {block.tex}$")
        case Table(header, rows):
            head, *lines = (" & ".join(map(_text, row)) + r" \\" for row in (header, *rows))
            begin = rf"\begin{{tabular}}{{{'c' * len(header)}}}"
            return _centred(
                "\n".join([begin, r"\toprule", head, r"\midrule", *lines, r"\bottomrule", r"\end{tabular}"])
            )


def _centred(content: str) -> str:
    """A display that stays on the page of the words that introduce it."""
    fitted = f"\\svmqpfit{{%\n{content}}}"
    spacing = r"\linespread{1}\selectfont\def\arraystretch{1.35}"
    return rf"\nopagebreak{{\centering{spacing}{fitted}\par}}\smallskip"


def _text(text: Text) -> str:
    return "".join(map(_span, text))


def _span(span: Span) -> str:
    match span:
        case Math(tex):
            return f"${tex}$"
        case Verbatim():
            return rf"\texttt{{{''.join(map(_character, span.visible))}}}"
        case str():
            return span


def _character(character: str) -> str:
    if character in string.punctuation:
        # By its slot in the typewriter font; the braces also stop ligatures such as "--".
        return character if character in "().=+/" else rf"{{\char{ord(character)}}}"
    if character.isascii() or character in _ACCENTED:
        return character
    return rf"\svmqpglyph{{{ord(character):04X}}}"
