"""The parts of a document, in no particular markup."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Math:
    """Inline mathematics, in the TeX that LaTeX and MathJax share."""

    tex: str


@dataclass(frozen=True)
class Verbatim:
    """Text that must never be read as markup, such as a user's label."""

    text: str

    @property
    def visible(self) -> str:
        """The text with line breaks and other unprintable characters spelled as Python spells them."""
        spelled = "".join(c if c.isprintable() else repr(c)[1:-1] for c in self.text)
        return spelled if spelled.strip() else repr(spelled)


Span = str | Math | Verbatim
Text = tuple[Span, ...]


@dataclass(frozen=True)
class Heading:
    level: int
    text: Text


@dataclass(frozen=True)
class Paragraph:
    text: Text


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]
    is_numbered: bool = False


@dataclass(frozen=True)
class Formula:
    """Displayed mathematics. Lines are aligned at their `&`. The number 0 is not shown."""

    lines: tuple[str, ...]
    number: int = 0

    @property
    def tex(self) -> str:
        if len(self.lines) == 1 and "&" not in self.lines[0]:
            return self.lines[0]
        return "\\begin{aligned}\n" + " \\\\\n".join(self.lines) + "\n\\end{aligned}"


@dataclass(frozen=True)
class Table:
    header: tuple[Text, ...]
    rows: tuple[tuple[Text, ...], ...]


@dataclass(frozen=True)
class Figure:
    """One drawing, for the screen and for paper."""

    svg: str
    tikz: str
    caption: Text


class PageBreak:
    pass


Block = Heading | Paragraph | Bullets | Formula | Table | Figure | PageBreak
