"""Documents. They held their blocks, where today's hold the finished text."""

from svmqp.runtime.saving import State
from svmqp.teaching.markup import latex_body, markdown, plain_text


def document(state: State) -> State:
    """Its formulas stay without numbers."""
    blocks = state["blocks"]
    return {
        "title": plain_text(blocks[0].text),
        "language": state["language"],
        "_markdown": markdown(blocks),
        "_latex": latex_body(blocks),
    }
