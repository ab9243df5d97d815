"""The wording of one language, read from `wording/<language>.toml` and filled with computed values.

A passage is paragraphs separated by blank lines. `#` opens a heading and `-` a list item, `$...$` is
mathematics, backticks quote code, and `<<name>>` is a value. A paragraph that is only a value is a
formula, a table, a list or a figure, and `[[name]]` is then that formula's number.
"""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from numbers import Integral

from svmqp.errors import InputError
from svmqp.teaching.blocks import (
    Block,
    Bullets,
    Display,
    Formula,
    Heading,
    Math,
    Paragraph,
    Reference,
    Span,
    Text,
    Verbatim,
)

Value = str | int | Text | Display

_FOLDER = files("svmqp.teaching") / "wording"
_VALUE = re.compile(r"<<(\w+)>>")
_SPAN = re.compile(r"(\$[^$]+\$|`[^`]+`|<<\w+>>|\[\[\w+\]\])")

LANGUAGES = tuple(sorted(f.name.removesuffix(".toml") for f in _FOLDER.iterdir() if f.name.endswith(".toml")))


@dataclass(frozen=True)
class Wording:
    language: str

    def __post_init__(self) -> None:
        require_choice("language", self.language, LANGUAGES)

    def __getitem__(self, key: str) -> str:
        section, name = key.split(".")
        return read_wording(self.language)[section][name]

    def passage(self, key: str, /, **values: Value) -> list[Block]:
        return [_block(paragraph, values) for paragraph in self[key].strip().split("\n\n")]

    def phrase(self, key: str, /, **values: Value) -> Text:
        return _text(self[key], values)

    def listing(self, items: Iterable[Span]) -> Text:
        return _joined(self["word.comma"], ((item,) for item in items)) or self.phrase("word.none")

    def sentences(self, sentences: Iterable[Text]) -> Text:
        return _joined(self["word.space"], sentences)

    def numbers(self, numbers: Iterable[int]) -> Text:
        return self.listing(map(str, numbers))


def require_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}; choose one of {', '.join(map(repr, choices))}.")


def whole_number(name: str, value: object, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} is {value!r}; choose a whole number from {least:,} to {most:,}.")
    return int(value)


@cache
def read_wording(language: str) -> dict[str, dict[str, str]]:
    return tomllib.loads((_FOLDER / f"{language}.toml").read_text(encoding="utf-8"))


def _joined(separator: str, texts: Iterable[Text]) -> Text:
    return tuple(span for text in texts for span in (separator, *text))[1:]


def _block(source: str, values: dict[str, Value]) -> Block:
    if (alone := _VALUE.fullmatch(source)) and isinstance(display := values[alone[1]], Display):
        return replace(display, name=alone[1]) if isinstance(display, Formula) else display
    if source.startswith("#"):
        marks, title = source.split(" ", 1)
        return Heading(len(marks), _text(title, values))
    if source.startswith("- "):
        return Bullets(tuple(_text(item, values) for item in source[2:].split("\n- ")))
    return Paragraph(_text(source, values))


def _text(source: str, values: dict[str, Value]) -> Text:
    spans: list[Span] = []
    for piece in filter(None, _SPAN.split(" ".join(source.split()))):
        if piece.startswith("$"):
            spans.append(Math(_VALUE.sub(lambda name: str(values[name[1]]), piece[1:-1])))
        elif piece.startswith("`"):
            spans.append(Verbatim(piece[1:-1]))
        elif piece.startswith("[["):
            spans.append(Reference(piece[2:-2]))
        elif name := _VALUE.fullmatch(piece):
            value = values[name[1]]
            spans.extend(value if isinstance(value, tuple) else [str(value)])
        else:
            spans.append(piece)
    return tuple(spans)
