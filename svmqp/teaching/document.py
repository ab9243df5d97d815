"""A finished text that shows itself in Jupyter and exports Markdown and LaTeX."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from svmqp.migration import public, upgraded
from svmqp.teaching.blocks import Block, Heading, numbered
from svmqp.teaching.markup import latex, markdown, plain
from svmqp.teaching.phrases import Wording


@public("svmqp.teaching")
@dataclass(frozen=True, repr=False)
class Document:
    """Prose, formulas, tables and figures in one language."""

    title: str
    language: str
    _markdown: str
    _latex: str

    @classmethod
    def of(cls, blocks: Iterable[Block], language: str, **fields: Any) -> Self:
        """Set some blocks, of which the first is the title. `fields` are those that a subclass adds."""
        title, *rest = numbered(blocks)
        assert isinstance(title, Heading)
        whole = [title, *rest]
        return cls(plain.text(title.text), language, markdown.to_markdown(whole), latex.body(whole), **fields)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(upgraded(self, state))

    def to_markdown(self) -> str:
        """Markdown with `$` mathematics and its figures inside it. `str(document)` gives the same."""
        return self._markdown

    def to_latex(self, *, standalone: bool = True) -> str:
        """A LaTeX file: English compiles with pdflatex or xelatex, and Chinese with xelatex.

        With `standalone=False` it is only the body, to `\\input` into a document that loads amsmath,
        booktabs, graphicx and tikz.
        """
        return latex.document(self._latex, Wording(self.language)["latex.preamble"]) if standalone else self._latex

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def __str__(self) -> str:
        return self.to_markdown()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.title!r}, language={self.language!r})"
