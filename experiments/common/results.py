"""Formats a study's results, and writes its table and figure."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from evjax.report.figures import png


def format_mean_std(shares: ArrayLike) -> str:
    """The mean and standard deviation of values between 0 and 1, as percentages."""
    percentages = 100 * np.asarray(shares)
    return f"{percentages.mean():.1f} ± {percentages.std():.1f}"


def publish(stem: Path, header: Sequence[str], rows: Iterable[Sequence[object]], figure: Figure) -> None:
    """Prints a Markdown table, and writes it and the figure to `<stem>.md` and `<stem>.png`."""
    table = "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))
    print(table)
    stem.parent.mkdir(parents=True, exist_ok=True)
    stem.with_suffix(".md").write_text(table, encoding="utf-8")
    stem.with_suffix(".png").write_bytes(png(figure))
