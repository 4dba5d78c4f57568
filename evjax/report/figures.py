"""Matplotlib figures, drawn without pyplot so that no global state or window is involved."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evjax.records import Comparison


def new_figure(width: float = 7, height: float = 3.6) -> Figure:
    return Figure((width, height), layout="constrained")


def png(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    return picture.getvalue()


def grouped_bars(axes: Axes, groups: Sequence[str], series: Sequence[str], values: np.ndarray) -> None:
    """Means and spreads of values [series, groups, rounds], as percentages."""
    width = 0.8 / len(series)
    for index, (name, rounds) in enumerate(zip(series, 100 * values, strict=True)):
        places = np.arange(len(groups)) + (index + 0.5) * width - 0.4
        bars = axes.bar(places, rounds.mean(-1), width, yerr=rounds.std(-1), label=name, error_kw={"linewidth": 0.8})
        if len(series) == 1:
            axes.bar_label(bars, fmt="%.1f")
    axes.set_xticks(range(len(groups)), groups, parse_math=False)
    if len(series) > 1:
        axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))


def comparison_figure(comparison: Comparison) -> bytes:
    figure = new_figure()
    axes = figure.subplots()
    grouped_bars(axes, comparison.methods, ["MAP"], comparison.maps[None])
    axes.set_ylabel(f"MAP %, over {comparison.maps.shape[1]} rounds")
    return png(figure)
