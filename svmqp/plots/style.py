"""The colours and lines that all pictures share."""

from typing import Any

# From Okabe and Ito's palette, which stays distinct under every common colour blindness.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY)
DASHES = ("-", "--", "-.", ":")
INK, GREY = "#1A1A1A", "#777777"
BOUNDARY: dict[str, Any] = {"color": INK, "linewidth": 1.8}
MARGIN: dict[str, Any] = {"color": INK, "linewidth": 1.0, "linestyle": "--"}
# Lines at this zorder cover all points but the free ones, so that no crowd hides them.
ABOVE_MOST = 4.5
