"""Set a figure as SVG."""

from html import escape

from svmqp.teaching.blocks import Circle, Figure, Label, Pen, Place, Shape, Stroke
from svmqp.teaching.markup import plain

# Somewhat larger on a screen than on paper.
_PIXELS_PER_CM = 48
_POINTS_PER_CM = 28.45
_FONT = 'font-family="serif" font-size="16" text-anchor="middle"'


def to_svg(figure: Figure) -> str:
    width, height = (round(side * _PIXELS_PER_CM) for side in figure.size)
    frame = f'width="{width}" height="{height}" viewBox="0 {-height} {width} {height}"'
    # The white ground keeps the figure readable under a dark theme.
    ground = f'<rect y="{-height}" width="{width}" height="{height}" fill="#fff"/>'
    shapes = "".join(map(_shape, figure.shapes))
    return f'<svg xmlns="http://www.w3.org/2000/svg" {frame} {_FONT}>{ground}{shapes}</svg>'


def _shape(shape: Shape) -> str:
    match shape:
        case Stroke(places, pen):
            points = " ".join(",".join(_pixels(place)) for place in places)
            return f'<{"polygon" if pen.fill else "polyline"} points="{points}" {_style(pen)}/>'
        case Circle(centre, radius, pen):
            x, y = _pixels(centre)
            return f'<circle cx="{x}" cy="{y}" r="{radius * _PIXELS_PER_CM:.1f}" {_style(pen)}/>'
        case Label(centre, tex):
            x, y = _pixels(centre)
            return f'<text x="{x}" y="{y}" dy="5">{escape(plain.mathematics(tex))}</text>'


def _pixels(place: Place) -> tuple[str, str]:
    return f"{place[0] * _PIXELS_PER_CM:.1f}", f"{-place[1] * _PIXELS_PER_CM:.1f}"


def _style(pen: Pen) -> str:
    width = pen.width * _PIXELS_PER_CM / _POINTS_PER_CM
    fill = f"#{pen.fill}" if pen.fill else "none"
    return f'stroke="#{pen.colour}" stroke-width="{width:.1f}" fill="{fill}"' + ' stroke-dasharray="5"' * pen.dashed
