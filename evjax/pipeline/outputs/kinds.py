"""How an earlier output of each kind is recognised, so that it alone may be replaced."""

import math
from collections.abc import Mapping
from pathlib import Path

from evjax.io.storage.outputs import OutputKind, json_kind, page_kind, table_kind
from evjax.records import BACKGROUND

_CELL = r'(?:score_[^,\n"]*|"score_(?:[^"]|"")*")'


def _has_number(row: Mapping[str, str], column: str) -> bool:
    return math.isfinite(float(row[column]))


def _label_follows_scores(row: Mapping[str, str]) -> bool:
    scores = {name[6:]: float(score) for name, score in row.items() if name.startswith("score_") and score}
    scores.pop(BACKGROUND, None)
    label = row["label"].removeprefix("'")
    if not scores or label == BACKGROUND:
        return max(scores.values(), default=0) <= 0.5 and bool(scores) == bool(label)
    return scores.get(label) == max(scores.values())


PREDICTIONS = table_kind(
    "a table of predictions",
    rf"path,label(?:,{_CELL})+(?:,start,end)?(?:,evidence)?(?:,score_background)?",
    _label_follows_scores,
)
TIMELINE = table_kind("a timeline", "path,start,end,label,score(?:,rank)?", lambda row: _has_number(row, "score"))
AUDIT = table_kind("an audit", "path,label,likely_label,doubt(?:,start)?", lambda row: _has_number(row, "doubt"))
SUGGESTIONS = table_kind(
    "a list of suggestions",
    "path,label,group,start,end,predicted,doubt(?:,fps)?(?:,features)?",
    lambda row: not row["label"] and _has_number(row, "doubt"),
)
PREDICTION_PAGE = page_kind("Predictions")
EVALUATION = {
    "metrics.json": json_kind("the metrics of an evaluation", lambda found: {"map", "ap", "confusion"} <= set(found)),
    "predictions.csv": PREDICTIONS,
    "report.html": page_kind("Results"),
}
SEARCH = {
    "results.csv": table_kind(
        "the results of a search",
        "path,(?:distance,matching(?:,start,end)?|start,end,score)",
        lambda row: _has_number(row, "distance" if "distance" in row else "score"),
    ),
    "report.html": page_kind("Search"),
}
_COMPARED = json_kind(
    "the metrics of a comparison", lambda found: bool(found) and all("map_std" in each for each in found.values())
)


def _is_comparison_figure(path: Path) -> bool:
    return _COMPARED.recognises(path.with_name("metrics.json")) and b"Matplotlib" in path.read_bytes()[:200]


COMPARISON = {
    "metrics.json": _COMPARED,
    "results.csv": table_kind(
        "the results of a comparison",
        rf"method,map,map_std,accuracy(?:,{_CELL.replace('score_', 'ap_')})+",
        lambda row: _has_number(row, "map"),
    ),
    "splits.csv": table_kind(
        "the splits of a comparison", "round,role,path,start,end", lambda row: _has_number(row, "round")
    ),
    "map.png": OutputKind("the figure of a comparison", _is_comparison_figure),
    "report.html": page_kind("Methods compared"),
}
