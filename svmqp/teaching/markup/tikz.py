"""Set a figure as TikZ, so that a handout is one file."""

from svmqp.teaching.blocks import Circle, Figure, Label, Pen, Place, Shape, Stroke


def to_tikz(figure: Figure) -> str:
    return "\n".join(
        [
            r"\begin{tikzpicture}[font=\small]",
            rf"\useasboundingbox (0,0) rectangle {_place(figure.size)};",
            *map(_shape, figure.shapes),
            r"\end{tikzpicture}",
        ]
    )


def _shape(shape: Shape) -> str:
    match shape:
        case Stroke(places, pen):
            return rf"\path[{_style(pen)}] {'--'.join(map(_place, places))}{'--cycle' * bool(pen.fill)};"
        case Circle(centre, radius, pen):
            return rf"\path[{_style(pen)}] {_place(centre)} circle ({radius:.2f});"
        case Label(centre, tex):
            return rf"\node at {_place(centre)} {{${tex}$}};"


def _place(place: Place) -> str:
    return f"({place[0]:.2f},{place[1]:.2f})"


def _style(pen: Pen) -> str:
    options = [f"draw={_colour(pen.colour)}", f"line width={pen.width}pt"]
    return ",".join(options + ["dashed"] * pen.dashed + ([f"fill={_colour(pen.fill)}"] if pen.fill else []))


def _colour(rgb: str) -> str:
    red, green, blue = bytes.fromhex(rgb)
    return f"{{rgb,255:red,{red};green,{green};blue,{blue}}}"
