"""A finished text that shows itself in Jupyter and exports Markdown and LaTeX."""

from dataclasses import dataclass

from svmqp.teaching import latex, markdown
from svmqp.teaching.blocks import Block
from svmqp.teaching.phrases import Wording


@dataclass(frozen=True, repr=False)
class Document:
    """Prose, formulas and tables in one language. The first block is the title."""

    blocks: tuple[Block, ...]
    language: str

    def to_markdown(self) -> str:
        """Markdown with `$` mathematics. `str(document)` gives the same."""
        return markdown.to_markdown(self.blocks)

    def to_latex(self, *, standalone: bool = True) -> str:
        """A LaTeX file: English compiles with pdflatex or xelatex, and Chinese with xelatex.

        With `standalone=False` it is only the body, to `\\input` into a document that loads amsmath,
        booktabs and graphicx.
        """
        if standalone:
            return latex.document(self.blocks, Wording(self.language)["latex.preamble"])
        return latex.body(self.blocks)

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def __str__(self) -> str:
        return self.to_markdown()

    def __repr__(self) -> str:
        title = markdown.to_markdown(self.blocks[:1]).strip("# \n")
        return f"{type(self).__name__}({title!r}, language={self.language!r})"
