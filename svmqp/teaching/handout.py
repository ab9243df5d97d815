"""`Document`, and the `Handout` that writes one from the passages of `wording/<language>.toml`.

A passage is paragraphs separated by blank lines. `#` opens a heading and `-` a list item, `$...$` is
mathematics, backticks quote code, and `<<name>>` is a value. A paragraph that is only a value is a
formula, a table or a list, and `[[name]]` is then that formula's number.
"""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from numbers import Integral
from typing import TypeVar

from svmqp.errors import InputError
from svmqp.runtime.saving import public, upgraded
from svmqp.teaching.blocks import Block, Bullets, Formula, Heading, Math, Paragraph, Span, Table, Text, Verbatim
from svmqp.teaching.markup import latex_body, latex_file, markdown, plain_text
from svmqp.teaching.notation import tex

# A table by its columns. A heading or a cell is a phrase, or else mathematics: anything that `tex` writes.
Columns = dict[object, Iterable[object]]

_FOLDER = files("svmqp.teaching") / "wording"
_VALUE = re.compile(r"<<(\w+)>>")
_SPAN = re.compile(r"(\$[^$]+\$|`[^`]+`|<<\w+>>|\[\[\w+\]\])")

LANGUAGES = tuple(sorted(f.name.removesuffix(".toml") for f in _FOLDER.iterdir() if f.name.endswith(".toml")))


def require_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}; choose one of {', '.join(map(repr, choices))}.")


def whole_number(name: str, value: object, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} is {value!r}; choose a whole number from {least:,} to {most:,}.")
    return int(value)


@cache
def read_wording(language: str) -> dict[str, str]:
    """Each passage, under "section.name"."""
    sections = tomllib.loads((_FOLDER / f"{language}.toml").read_text(encoding="utf-8"))
    return {f"{section}.{name}": text for section in sections for name, text in sections[section].items()}


@public("svmqp.teaching")
@dataclass(frozen=True, repr=False)
class Document:
    """Prose, formulas, tables and figures in one language. It renders in Jupyter, and exports to Markdown and LaTeX.

    Attributes
    ----------
    title
        Its first heading, in plain text.
    language
        "en" or "zh".

    Examples
    --------
    >>> import svmqp
    >>> sheet = svmqp.exercise(seed=7).statement
    >>> sheet.title, sheet.to_markdown().splitlines()[0], "documentclass" in sheet.to_latex()
    ('Exercise', '# Exercise', True)
    """

    title: str
    language: str
    _markdown: str
    _latex: str

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(upgraded(self, state))

    def to_markdown(self) -> str:
        """Markdown with `$` mathematics and its figures inside it. `str(document)` gives the same."""
        return self._markdown

    def to_latex(self, *, standalone: bool = True) -> str:
        """A LaTeX file: English compiles with pdflatex or xelatex, and Chinese with xelatex.

        Parameters
        ----------
        standalone
            False gives only the body, to `\\input` into a document that loads amsmath, booktabs, graphicx and tikz.
        """
        preamble = read_wording(self.language)["latex.preamble"]
        return latex_file(self._latex, preamble) if standalone else self._latex

    _repr_markdown_ = __str__ = to_markdown

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.title!r}, language={self.language!r})"


Kind = TypeVar("Kind", bound=Document)


class Handout:
    """The blocks written so far, with the formulas numbered from 1."""

    def __init__(self, language: str) -> None:
        require_choice("language", language, LANGUAGES)
        self.language = language
        self.blocks: list[Block] = []
        self._wording = read_wording(language)
        self._numbers: dict[str, int] = {}

    def write(self, key: str, /, **values: object) -> None:
        for source in self._wording[key].strip().split("\n\n"):
            if alone := _VALUE.fullmatch(source):
                self.show(values[alone[1]], name=alone[1])
            elif source.startswith("#"):
                marks, title = source.split(" ", 1)
                self.show(Heading(len(marks), self._text(title, values)))
            elif source.startswith("- "):
                self.show(Bullets(tuple(self._text(item, values) for item in source[2:].split("\n- "))))
            else:
                self.show(self._text(source, values))

    def show(self, content: object, name: str = "") -> None:
        """Add a paragraph from its text, a formula from its line or lines, a table from its columns, or a block."""
        match content:
            case tuple():
                self.show(Paragraph(content))
            case str():
                self.show([content], name)
            case list():
                self._numbers[name] = max(self._numbers.values(), default=0) + 1
                self.show(Formula(tuple(content), self._numbers[name]))
            case dict():
                columns = (map(_cell, column) for column in content.values())
                self.show(Table(tuple(map(_cell, content)), tuple(zip(*columns, strict=True))))
            case _ if isinstance(content, Block):
                self.blocks.append(content)

    def phrase(self, key: str, /, **values: object) -> Text:
        return self._text(self._wording[key], values)

    def listing(self, items: Iterable[Span]) -> Text:
        return self._joined("word.comma", zip(items)) or self.phrase("word.none")

    def sentences(self, *sentences: Text) -> Text:
        return self._joined("word.space", sentences)

    def clauses(self, *clauses: Text) -> Text:
        return self._joined("word.semicolon", clauses)

    def finish(self, kind: type[Kind], **fields: object) -> Kind:
        """Set the blocks, of which the first is the title. `fields` are those that a subclass of Document adds."""
        title = self.blocks[0]
        assert isinstance(title, Heading)
        return kind(plain_text(title.text), self.language, markdown(self.blocks), latex_body(self.blocks), **fields)

    def _joined(self, separator: str, texts: Iterable[Text]) -> Text:
        return tuple(span for text in texts for span in (self._wording[separator], *text))[1:]

    def _text(self, source: str, values: Mapping[str, object]) -> Text:
        spans: list[Span] = []
        for piece in _SPAN.split(" ".join(source.split())):
            if piece.startswith("$"):
                spans.append(Math(_VALUE.sub(lambda name: tex(values[name[1]]), piece[1:-1])))
            elif piece.startswith("`"):
                spans.append(Verbatim(piece[1:-1]))
            elif piece.startswith("[["):
                spans.append(f"({self._numbers[piece[2:-2]]})")
            elif piece.startswith("<<"):
                value = values[piece[2:-2]]
                spans += value if isinstance(value, tuple) else [value if isinstance(value, Verbatim) else str(value)]
            else:
                spans.append(piece)
        return tuple(spans)


def _cell(content: object) -> Text:
    return content if isinstance(content, tuple) else (Math(tex(content)),)
