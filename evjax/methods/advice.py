"""Puts into words what training concluded: what the unlabelled videos hold, and whether the model is good enough."""

import numpy as np

from evjax.records import Model

_GOOD = 0.85  # An expected average precision that needs no advice.
_MOST_LISTED = 20  # Events.


def _is_guessed(model: Model) -> np.ndarray:
    """[events] bool: words stood in for some or all of its labels."""
    return np.zeros(len(model.events), bool) if model.details.guesses is None else model.details.guesses > 0


def pile_conclusion(model: Model) -> str | None:
    """What the labels say of the unlabelled videos; None if training had none."""
    if model.details.pile is None:
        if _is_guessed(model).any() and len(model.events) > 1 and model.settings["auto"]["pile"] == "infer":
            return (
                "Taking most of the unlabelled videos to show none of the events, as words cannot tell. "
                "If each shows one, set --config.auto.pile=closed."
            )
        return None
    state = model.details.pile.state
    stated = model.settings["auto"]["pile"]
    if stated != "infer":
        disagrees = state == (1 if stated == "open" else -1)
        return f"Taking the unlabelled videos to be {stated}, as stated" + (
            ", though the labels say otherwise." if disagrees else "."
        )
    if state < 0:
        return "The unlabelled videos look open: most show none of the events, so they teach what is ordinary."
    if len(model.events) == 1 and not any(
        len(video.labels) and video.labels[0] not in model.events for video in model.videos
    ):
        return (
            "The event does not stand out from the unlabelled videos, which are all that it can be told from. "
            "Label more of it, or some videos as background."
        )
    if state > 0:
        return "The unlabelled videos look closed: they are much like the labelled ones."
    if model.details.pile.is_thresholded:
        return (
            "Cannot tell whether events fill the unlabelled videos. As those are long, they are taken to show mostly "
            "none; if every moment shows an event, set --config.auto.pile=closed. More labels would settle it too."
        )
    return (
        "Cannot tell whether the unlabelled videos each show an event, so most will get their likeliest. If most show "
        "none, set --config.auto.pile=open; if each shows one, closed. More labels would settle it too."
    )


def quality_lines(model: Model, has_network: bool) -> list[str]:
    """Each event's expected average precision, the weakest first, and what would raise it."""
    if (quality := model.details.quality) is None:
        return []
    next_step = "label a few of the videos that `evjax suggest` picks, and train again with them as --target."
    if (is_guessed := _is_guessed(model)).all():
        return [f"The words chose the examples, so accuracy cannot be estimated. Next, {next_step}"]
    order = np.argsort(np.nan_to_num(quality[:, 0], nan=-1), kind="stable")
    width = max(len(model.events[event]) for event in order[:_MOST_LISTED])
    lines = ["Expected average precision, from held-out labels, with its likely range:"]
    pile = model.details.pile
    if pile and not pile.state and not pile.is_thresholded and model.settings["auto"]["pile"] == "infer":
        lines.append("  If the events are rare among your videos, expect the low end of each range.")
    for event in order[:_MOST_LISTED]:
        figures = (
            "unknown, as its words chose examples"
            if is_guessed[event]
            else "unknown, until it has two short clips or spans"
            if np.isnan(quality[event, 0])
            else "{:4.0%}  ({:.0%} to {:.0%})".format(*quality[event])
        )
        lines.append(f"  {model.events[event]:{width}}  {figures}")
    if len(order) > _MOST_LISTED:
        lines.append(f"  and {len(order) - _MOST_LISTED:,} more events, none lower")
    if weak := [model.events[event] for event in order[:3] if not quality[event, 0] >= _GOOD]:
        network = "" if has_network else " If the events show in objects or places, try --config best."
        lines.append(f"More labels of {', '.join(weak)} would help most; `evjax suggest` picks them.{network}")
    return lines
