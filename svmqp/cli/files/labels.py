"""Labels: which spellings are one class, which rows to keep, and whether two classes remain."""

from __future__ import annotations

import math
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from svmqp.cli.files.dataset import Places, argument, counted, quoted
from svmqp.cli.files.missing import DROP, is_missing
from svmqp.cli.files.numbers import to_number
from svmqp.cli.files.request import Request
from svmqp.errors import InputError
from svmqp.inputs import EXACT_INTEGERS, Array, Mask

SHOWN_CLASSES = 4

Label = int | float | str


def as_label(cell: str) -> Label:
    """1, 1.0 and +1 are one label, and so are the two ways to encode an accent."""
    number = to_number(cell)
    if number is None or not math.isfinite(number):
        return unicodedata.normalize("NFC", cell)
    return int(number) if number.is_integer() and abs(number) <= EXACT_INTEGERS else number


@dataclass(frozen=True, eq=False)
class Selection:
    """Which of the file's rows are used, and the notes that count the others."""

    kept: Mask
    notes: tuple[str, ...]


class Labels:
    """The label of every row in a file. `column` says where they are, after a row's place in a message."""

    def __init__(self, cells: list[str], places: Places, request: Request, column: str = "") -> None:
        spellings = {cell: as_label(cell) for cell in dict.fromkeys(cells)}
        codes = {label: code for code, label in enumerate(dict.fromkeys(spellings.values()))}
        self.values, self.codes = list(codes), np.array([codes[spellings[cell]] for cell in cells])
        self.places, self.request, self.column = places, request, column and f", {column}"
        self.chosen = [as_label(name.strip()) for name in request.classes]
        self.absent = self._absent() - {*self.chosen}

    def select(self, has_gap: Mask) -> Selection:
        """Apply --classes, and then --drop-incomplete to rows with no label or a gap in their features."""
        kept, notes, unlabelled = np.ones(len(self.codes), dtype=bool), [], self._rows(self.absent)
        if self.chosen:
            self._require_chosen()
            kept = self._rows({*self.chosen}) | unlabelled
            names = " and ".join(map(quoted, self.chosen))
            notes.append(f"Kept the classes {names}, and left out {counted(int((~kept).sum()), 'row')} of others.")
        if self.request.drop_incomplete:
            dropped = kept & (has_gap | unlabelled)
            where = f": {self.places[dropped]}" if dropped.any() else ""
            notes.append(f"Dropped {counted(int(dropped.sum()), 'incomplete row')} of {kept.sum():,}{where}.")
            if not (kept := kept & ~dropped).any():
                raise InputError("every row is incomplete. Leave out the columns that have the gaps with --ignore.")
        return Selection(kept, tuple(notes))

    def read(self, kept: Mask, elsewhere: Callable[[], str] = str) -> Array:
        """Two classes, as numbers if both are. `elsewhere` gives advice on where else the labels may be."""
        codes, places = self.codes[kept], self.places[kept]
        present, firsts, compact, counts = np.unique(codes, return_index=True, return_inverse=True, return_counts=True)
        classes = [self.values[code] for code in present]

        def refuse(k: int, reason: str) -> InputError:
            return InputError(f"{places.name(firsts[k])}{self.column}: {reason}".rstrip())

        for k, label in enumerate(classes):
            if label in self.absent:
                raise refuse(k, f"the label is missing ({quoted(label)}). Fill it in, or {DROP}.")
            if isinstance(label, str) and to_number(label) is not None:
                raise refuse(k, f"the label {quoted(label)} is not finite. Correct it, or delete that row.")
        if len(classes) == 1:
            lost = len(self.values) - len(self.absent) > 1
            remedy = "The other's rows are all incomplete: --ignore the columns with the gaps." if lost else elsewhere()
            raise refuse(0, f"there is only one class, {quoted(classes[0])}, and two are needed. {remedy}")
        if len(classes) > 2:
            order = np.argsort(-counts, kind="stable")
            shown = ", ".join(
                f"{quoted(classes[k])} ({'on' if counts[k] == 1 else f'{counts[k]:,} times from'} "
                f"{places.name(firsts[k])})"
                for k in order[:SHOWN_CLASSES]
            )
            raise refuse(
                order[2],
                f"there are {len(classes):,} classes, and exactly two are needed: {shown}"
                f"{' and more' * (len(classes) > SHOWN_CLASSES)}. Correct the labels, or choose two, as in "
                f"--classes {' '.join(argument(classes[k]) for k in order[:2])}. {elsewhere()}",
            )
        has_word = any(isinstance(label, str) for label in classes)
        return np.take([str(label) for label in classes] if has_word else classes, compact)

    def _rows(self, labels: set[Label]) -> Mask:
        return np.isin(self.codes, [code for code, value in enumerate(self.values) if value in labels])

    def _absent(self) -> set[Label]:
        """The labels that mean that there is none. As one of only two words, NA is a region."""
        words = [label for label in self.values if isinstance(label, str)]
        among_words = len(words) == len(self.values)
        markers: set[Label] = {word for word in words if is_missing(word, among_words)}
        if among_words and len(self.values) - len(markers) < 2:
            markers.discard("NA")
        return markers

    def _require_chosen(self) -> None:
        if len({*self.chosen}) != 2 or len(self.chosen) != 2:
            raise InputError(f"--classes needs two different labels, but it has {quoted(self.chosen)}.")
        for label in self.chosen:
            if label not in self.values:
                common = [self.values[code] for code, _ in Counter(self.codes.tolist()).most_common()]
                raise InputError(
                    f"--classes {argument(label)}: no row has that label{self.column and ' in' + self.column[1:]}. "
                    f"Choose from {quoted(common)}{', or name another column with --label' * bool(self.column)}."
                )
