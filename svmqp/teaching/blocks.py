"""The parts of a document, in no particular markup."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count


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


@dataclass(frozen=True)
class Reference:
    """The number of the latest formula of this name."""

    name: str


Span = str | Math | Verbatim | Reference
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
    items: tuple[Text, ...]


@dataclass(frozen=True)
class Formula:
    """Displayed mathematics. Lines are aligned at their `&`. `numbered` sets the number; 0 shows none."""

    lines: tuple[str, ...]
    name: str = ""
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
class Pen:
    """Colours are hexadecimal RGB, and the width is in points."""

    colour: str
    width: float = 0.6
    dashed: bool = False
    fill: str = ""


# Centimetres from a figure's lower left corner.
Place = tuple[float, float]


@dataclass(frozen=True)
class Stroke:
    """Straight lines through some places. It is closed if its pen has a fill."""

    places: tuple[Place, ...]
    pen: Pen


@dataclass(frozen=True)
class Circle:
    centre: Place
    radius: float
    pen: Pen


@dataclass(frozen=True)
class Label:
    centre: Place
    tex: str


Shape = Stroke | Circle | Label


@dataclass(frozen=True)
class Figure:
    """Shapes in the order in which they are drawn."""

    size: Place
    shapes: tuple[Shape, ...]
    caption: Text


@dataclass(frozen=True)
class PageBreak:
    pass


Display = Formula | Table | Figure | Bullets
Block = Heading | Paragraph | PageBreak | Display
Columns = dict[str | Text, Sequence[str | Text]]


def formula(*lines: str) -> Formula:
    return Formula(lines)


def table(columns: Columns) -> Table:
    """A table from its columns. A heading or a cell that is a plain string is mathematics."""

    def cell(content: str | Text) -> Text:
        return (Math(content),) if isinstance(content, str) else content

    cells = [[cell(content) for content in column] for column in columns.values()]
    return Table(tuple(map(cell, columns)), tuple(zip(*cells, strict=True)))


def numbered(blocks: Iterable[Block]) -> Iterator[Block]:
    """The blocks with their formulas numbered from 1, and each reference replaced by its number."""
    numbers: dict[str, int] = {}
    counter = count(1)

    def resolved(text: Text) -> Text:
        return tuple(f"({numbers[span.name]})" if isinstance(span, Reference) else span for span in text)

    for block in blocks:
        match block:
            case Formula(name=name):
                numbers[name] = next(counter)
                yield replace(block, number=numbers[name])
            case Paragraph(text):
                yield Paragraph(resolved(text))
            case Bullets(items):
                yield Bullets(tuple(map(resolved, items)))
            case _:
                yield block
