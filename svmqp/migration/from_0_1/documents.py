"""Documents. They held their blocks, where today's hold the finished text."""

from svmqp.migration.table import State
from svmqp.teaching.markup import latex, markdown, plain


def document(state: State) -> State:
    """Its formulas stay without numbers."""
    blocks = state["blocks"]
    return {
        "title": plain.text(blocks[0].text),
        "language": state["language"],
        "_markdown": markdown.to_markdown(blocks),
        "_latex": latex.body(blocks),
    }
