"""Fills the HTML templates. Every value is escaped, so users' labels and names stay text."""

import base64
import math
from typing import Any

import imageio.v3 as iio
import jinja2
import numpy as np

from evjax.records import clock

_PALE, _DEEP = np.array([243, 246, 250]), np.array([20, 75, 150])
_TALLEST = 600  # Rows of a heat map.
_TICK_SECONDS, _MOST_TICKS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800), 6


def _data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _heat_map(shares: np.ndarray) -> str:
    """A pixel for each value from 0 to 1."""
    shown = shares[:: -(-len(shares) // _TALLEST), :, None].clip(0, 1)
    picture = (_PALE + shown * (_DEEP - _PALE)).astype(np.uint8)
    return _data_url(iio.imwrite("<bytes>", picture, plugin="pillow", extension=".png"), "png")


def _steps(curve: np.ndarray) -> str:
    """An SVG path in a box of 100 x 100. A precision holds from the last recall up to its own."""
    return (
        "M0 100" + "".join(f"V{100 - 100 * precision:.1f}H{100 * recall:.1f}" for recall, precision in curve) + "V100"
    )


def _ticks(start: float, duration: float) -> range:
    """Round times along an axis, few enough for the width of a phone.

    >>> list(_ticks(50, 600))
    [120, 240, 360, 480, 600]
    """
    least = duration / _MOST_TICKS
    step = next((each for each in _TICK_SECONDS if each >= least), 3600 * math.ceil(least / 3600))
    return range(step * math.ceil(start / step), math.floor(start + duration) + 1, step)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("evjax.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "percent": lambda share: f"{100 * share:.1f}",
    "number": "{:,}".format,
    "hue": lambda index: round(210 + 137.5 * index) % 360,  # The golden angle keeps neighbours apart.
    "clock": clock,
    "data_url": _data_url,
    "heat_map": _heat_map,
    "steps": _steps,
}
_TEMPLATES.globals |= {"zip": zip, "ticks": _ticks}


def render(template: str, **values: Any) -> bytes:
    return _TEMPLATES.get_template(f"{template}.html").render(values).encode(errors="replace")
