"""A finished text that shows itself in Jupyter and exports Markdown and LaTeX."""

from dataclasses import dataclass
from typing import TypeVar

from svmqp.migration import public, upgraded
from svmqp.teaching.blocks import Heading
from svmqp.teaching.handout import Handout, read_wording
from svmqp.teaching.markup import latex_body, latex_file, markdown, plain_text


@public("svmqp.teaching")
@dataclass(frozen=True, repr=False)
class Document:
    """Prose, formulas, tables and figures in one language."""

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

        With `standalone=False` it is only the body, to `\\input` into a document that loads amsmath,
        booktabs, graphicx and tikz.
        """
        preamble = read_wording(self.language)["latex.preamble"]
        return latex_file(self._latex, preamble) if standalone else self._latex

    _repr_markdown_ = __str__ = to_markdown

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.title!r}, language={self.language!r})"


Kind = TypeVar("Kind", bound=Document)


def finish(page: Handout, kind: type[Kind], **fields: object) -> Kind:
    """Set a handout, which begins with its title. `fields` are those that a subclass of Document adds."""
    title = page.blocks[0]
    assert isinstance(title, Heading)
    return kind(plain_text(title.text), page.language, markdown(page.blocks), latex_body(page.blocks), **fields)
