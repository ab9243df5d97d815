"""Set blocks as Markdown with `$` mathematics, as Jupyter reads it."""

import base64
import re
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
from svmqp.teaching.markup.svg import to_svg

_SAFE_BETWEEN_BACKTICKS = re.compile(r"[\w .,:;=+()'\"/-]+")


def to_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_block, blocks)) + "\n"


def _block(block: Block) -> str:
    match block:
        case Heading(level, text):
            return f"{'#' * level} {_text(text)}"
        case Paragraph(text):
            return _text(text)
        case Bullets(items):
            return "\n".join(f"- {_text(item)}" for item in items)
        case Formula():
            return f"$$\n{block.tex}\n" + f"\\tag{{{block.number}}}\n" * bool(block.number) + "$$"
        case Figure(caption=caption):
            image = base64.b64encode(to_svg(block).encode()).decode()
            return f"![](data:image/svg+xml;base64,{image})\n\n{_text(caption)}"
        case PageBreak():
            return "---"
        case Table(header, rows):
            rule = ((":-:",),) * len(header)
            return "\n".join(f"| {' | '.join(map(_text, row))} |" for row in (header, rule, *rows))


def _text(text: Text) -> str:
    return "".join(map(_span, text))


def _span(span: Span) -> str:
    match span:
        case Math(tex):
            return f"${tex}$"
        case Verbatim():
            return _code(span.visible)
        case _:
            return str(span)


def _code(text: str) -> str:
    if _SAFE_BETWEEN_BACKTICKS.fullmatch(text):
        return f"`{text}`"
    # Jupyter looks for mathematics before it parses Markdown, so backticks alone do not protect
    # "$" or "\begin". No parser reads a character reference as markup, and MathJax skips <code>.
    return "<code>" + "".join(f"&#{ord(c)};" if c in string.punctuation else c for c in text) + "</code>"
