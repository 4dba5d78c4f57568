"""The figure and the page that `compare` writes."""

import base64

from evjax.records import Comparison
from evjax.report.figures import grouped_bars, new_figure, png
from evjax.report.pages import render


def comparison_figure(comparison: Comparison) -> bytes:
    figure = new_figure()
    axes = figure.subplots()
    grouped_bars(axes, comparison.methods, ["MAP"], comparison.maps[None])
    axes.set_ylabel(f"MAP %, over {comparison.maps.shape[1]} rounds")
    return png(figure)


def comparison_page(comparison: Comparison, title: str, figure: bytes) -> str:
    return render("comparison", comparison=comparison, title=title, figure=base64.b64encode(figure).decode())
