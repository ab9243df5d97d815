"""Pictures for slides and papers."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from svmqp import HardMargin, SoftMargin, kernels, plots, solve
from svmqp.plots.panel import families_for
from tests.plots.drawn import curves, legend_of, texts_of
from tests.routes import THREE

TEXTBOOK = solve(HardMargin(*THREE))
X = np.random.default_rng(0).normal(size=(30, 2))
CLOUD = solve(SoftMargin(X, X.sum(axis=1) > 0.3, kernel=kernels.RBF(0.5)))
CHINESE = frozenset("正例负密度类")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"numbers": True}, {"1": (3, 3), "2": (4, 3), "3": (1, 1)}),
        ({"numbers": "rows"}, {"0": (3, 3), "1": (4, 3), "2": (1, 1)}),
        ({"numbers": True, "alphas": True}, {"α₁ = 1/4": (3, 3), "α₂ = 0": (4, 3), "α₃ = 1/4": (1, 1)}),
    ],
)
def test_labels_sit_at_their_points(options, expected, ax):
    plots.boundary(TEXTBOOK, ax=ax, **options)
    assert {words: text.xy for words, text in texts_of(ax).items()} == expected


def test_points_in_one_place_share_a_label(ax):
    assert set(texts_of(plots.multipliers(TEXTBOOK, ax=ax, numbers=True))) == {"1, 3", "2"}


def test_arrow_follows_w_and_the_measure_spans_the_margin(ax):
    plots.boundary(TEXTBOOK, ax=ax, arrow=True, width=True)
    measure, arrow = (text for text in ax.texts if text.get_gid())
    assert measure.get_gid() == "2/‖w‖ = 2.83"
    assert [sum(measure.xyann), sum(measure.xy)] == pytest.approx([2, 6])
    assert np.subtract(measure.xy, measure.xyann) == pytest.approx([2, 2])
    right, up = np.subtract(arrow.xy, arrow.xyann)
    assert sum(arrow.xyann) == pytest.approx(4) and right == pytest.approx(up) and up > 0


@pytest.mark.parametrize("arrow", [False, True])
def test_the_width_is_written_clear_of_the_boundary(arrow):
    ax = Figure(figsize=(8, 5), layout="constrained").add_subplot()
    plots.boundary(HardMargin(*THREE), ax=ax, legend=arrow, numbers=True, arrow=arrow, width=True)
    ax.figure.draw_without_rendering()
    (label,) = (text for text in ax.texts if "‖w‖" in text.get_text())
    f = ax.transData.inverted().transform(label.get_window_extent().corners()).sum(axis=1) / 2 - 2
    assert (f < 0).all() or (f > 0).all()


@pytest.mark.parametrize("problem", [HardMargin(*THREE), SoftMargin(*THREE, C=0.2)], ids=repr)
def test_no_margin_is_cropped_to_a_corner(problem, ax):
    plots.boundary(problem, ax=ax)
    assert [np.linalg.norm(np.ptp(curve, axis=0)) > 1.5 for curve in curves(ax, "margins")] == [True, True]


def test_title_and_legend_can_be_replaced_or_left_out(ax):
    plots.boundary(TEXTBOOK, ax=ax, title="$1 a point", legend=False)
    assert ax.get_title() == "$1 a point" and ax.get_legend() is None
    assert plots.hulls(TEXTBOOK, ax=Figure().add_subplot(), title=False).get_title() == ""


@pytest.mark.parametrize(("layout", "legend"), [(None, True), ("constrained", True), ("constrained", "figure")])
def test_three_panels_across_a_page_are_readable(layout, legend):
    figure = Figure(figsize=(7, 2.4), layout=layout)
    for picture, ax in zip((plots.boundary, plots.multipliers, plots.duality), figure.subplots(1, 3), strict=True):
        picture(CLOUD, ax=ax, legend=legend)
    figure.draw_without_rendering()
    legends = figure.legends or [ax.get_legend() for ax in figure.axes]
    assert len(legends) == (1 if legend == "figure" else 3)
    captions = [text for ax in figure.axes for text in (ax.title, ax.xaxis.label)]
    boxes = [artist.get_window_extent() for artist in (*figure.axes, *legends, *captions)]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert min(ax.bbox.height for ax in figure.axes) >= figure.dpi
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 7


def test_linear_path_is_straight_between_its_breakpoints(ax):
    C, alpha = plots.path(TEXTBOOK, scale="linear", ax=ax).lines[0].get_xydata().T
    assert (
        alpha == pytest.approx(np.minimum(C, 0.25))
        and C[0] == 0
        and (ax.get_xscale(), ax.get_yscale()) == ("linear",) * 2
    )


@pytest.fixture(params=["known to Matplotlib", "installed after its first run"])
def chinese_font(request, monkeypatch):
    families = families_for(CHINESE)
    if not families:
        pytest.skip("it needs a Chinese font")
    if request.param != "known to Matplotlib":
        own = [font for font in font_manager.fontManager.ttflist if font.name.startswith(("DejaVu", "Last Resort"))]
        monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    families_for.cache_clear()
    yield
    families_for.cache_clear()


def test_chinese_draws_as_characters(chinese_font, ax):
    """Matplotlib warns of each glyph that it lacks, and warnings are errors here."""
    table = pd.DataFrame(THREE[0], columns=["密度", "x"])
    plots.boundary(HardMargin(table, ["正例", "正例", "负例"]), ax=ax, title="类")
    ax.figure.draw_without_rendering()
    assert "class 正例" in legend_of(ax)
    assert not any("Last Resort" in family for family in ax.title.get_fontfamily())
