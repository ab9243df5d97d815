"""Reading a picture back."""

import numpy as np


def named(ax, name):
    return next(a for a in (*ax.collections, *ax.lines) if (a.get_gid() or a.get_label()).startswith(name))


def marked(ax, *categories):
    offsets = [np.asarray(c.get_offsets()) for c in ax.collections if c.get_gid() in categories]
    return np.vstack([np.zeros((0, 2)), *offsets])


def curves(ax, name):
    return [path.vertices for path in named(ax, name).get_paths()]


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def texts_of(ax):
    return {text.get_text(): text for text in ax.texts if text.get_text()}


def off_the_kkt_line(ax):
    """For each point, how much longer the nearest piece of the line would be if it passed through that point."""
    corners, points = named(ax, "KKT").get_xydata(), marked(ax, "zero", "free", "bounded", "support")
    to_corners = np.linalg.norm(points[:, None] - corners, axis=2)
    return (to_corners[:, 1:] + to_corners[:, :-1] - np.linalg.norm(np.diff(corners, axis=0), axis=1)).min(axis=1)
