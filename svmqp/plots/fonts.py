"""Installed fonts for the characters that Matplotlib's own font lacks, such as Chinese ones."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.font_manager import FontEntry, fontManager
from matplotlib.text import Text

# Tried first: Matplotlib's own, and the usual Chinese fonts of Linux, macOS and Windows.
PREFERRED = ("DejaVu Sans", "Noto Sans CJK SC", "Source Han Sans SC", "PingFang SC", "Microsoft YaHei", "SimHei")
REGULAR_WEIGHT = 400
UNASSIGNED = "\u0378"


def as_plain_text(text: Text) -> None:
    """Show every character as itself: `$` starts no mathematics, and other fonts supply missing glyphs."""
    text.set_parse_math(False)
    characters = frozenset(c for c in text.get_text() if c.isprintable() and not c.isascii())
    if characters and (missing := characters - _drawn_by(font_manager.findfont(text.get_fontproperties()), characters)):
        text.set_fontfamily([*text.get_fontfamily(), *families_for(missing)])


@cache
def families_for(characters: frozenset[str]) -> tuple[str, ...]:
    """Installed font families that together draw as many of these characters as any can."""
    families = []
    for font in _installed():
        if drawn := _drawn_by(font.fname, characters):
            families.append(font.name)
            if not (characters := characters - drawn):
                break
    return tuple(families)


def _drawn_by(file: str, characters: frozenset[str]) -> frozenset[str]:
    try:
        font = font_manager.get_font(file)
    except (OSError, RuntimeError):  # removed or damaged since Matplotlib listed it
        return frozenset()
    # A font of last resort has a box for every code point, even one that is no character.
    if font.get_char_index(ord(UNASSIGNED)):
        return frozenset()
    return frozenset(character for character in characters if font.get_char_index(ord(character)))


def _installed() -> Iterator[FontEntry]:
    yield from _best_first(fontManager.ttflist)
    # Matplotlib lists the system's fonts once, and so knows none that was installed after its first run.
    known = len(fontManager.ttflist)
    for file in sorted(set(font_manager.findSystemFonts()) - {font.fname for font in fontManager.ttflist}):
        with suppress(OSError, RuntimeError):  # a format that Matplotlib cannot draw
            fontManager.addfont(file)
    yield from _best_first(fontManager.ttflist[known:])


def _best_first(fonts: list[FontEntry]) -> list[FontEntry]:
    def rank(font: FontEntry) -> tuple[bool, int, bool, str]:
        is_regular = font.style == "normal" and font.weight in ("normal", REGULAR_WEIGHT)
        return not is_regular, (*PREFERRED, font.name).index(font.name), "Sans" not in font.name, font.name

    return sorted(fonts, key=rank)
