"""Finds the settings that a user has changed, but that can have no effect on the job at hand."""

from collections.abc import Collection, Iterator
from typing import Any

from evjax.config.checking import flatten, name_of, nested_values
from evjax.config.loading import load, presets
from evjax.config.settings import FEATURES, METHODS, Settings
from evjax.errors import UserError, log

_METHODS_USING = {
    "auto.": {"auto"},
    "svm.": {"amkl", "svm_t", "svm_at", "fr", "asvm", "mkl", "dtsvm"},
    "amkl.": {"amkl", "mkl", "dtsvm"},
    "amkl.prior": {"amkl"},
    "amkl.theta": {"amkl", "dtsvm"},
    "amkl.solver": {"amkl", "dtsvm"},
}


def changed_settings(settings: Settings) -> list[str]:
    """The settings that differ from the nearest preset, which the user presumably started from."""
    values = flatten(nested_values(settings))
    bases = (flatten(load(preset).to_dict()) for preset in presets())
    return min(([name for name, value in values.items() if base[name] != value] for base in bases), key=len)


def _idle_prefixes(settings: Settings, methods: Collection[str], given: Collection[str]) -> Iterator[tuple[str, str]]:
    """The beginnings of the names of the settings that have no effect, each with the reason."""
    for prefix, users in _METHODS_USING.items():
        if (
            users.isdisjoint(methods)
            and set(methods) <= set(METHODS)
            and not (prefix == "svm." and "concepts" in given)
        ):
            yield prefix, f"the method {' or '.join(methods)} does not use it"
    for prefix, needed in (
        ("concepts.", "concepts"),
        ("ready.distance", "ready features"),
        ("auto.weigh_source", "source"),
        ("auto.clean_labels", "source"),
        ("auto.self_train", "unlabelled videos"),
        *(
            (prefix, "videos")
            for prefix in (
                "features",
                "ready.files",
                "crop_bars",
                "crop_borders",
                "split_long",
                "pyramid.levels",
                *FEATURES,
            )
        ),
    ):
        if needed not in given:
            yield prefix, f"this job has no {needed}"
    for feature in FEATURES:
        if feature not in settings.features:
            yield f"{feature}.", f"{feature} is not among the features"
        kind = getattr(settings, feature).encoding.kind
        for name in ("words",) if kind == "fisher" else ("gaussians", "dim", "occupancy"):
            yield f"{feature}.encoding.{name}", f"the encoding is {kind}"
    if "text" not in given:
        yield "auto.names", "no feature reads text"
    if "videos" in given and settings.pyramid.levels == (0,):
        yield "pyramid.aligned", "level 0 has only one volume"
        if all(getattr(settings, name).encoding.kind != "blocks" for name in FEATURES if name in settings.features):
            yield "pyramid.solver", "level 0 has only one volume"
    if settings.concepts.denoise != "constrained":
        idle = ("pull",) if settings.concepts.denoise == "rpca" else ("pull", "sparsity", "blend")
        yield from ((f"concepts.{name}", f"concepts.denoise is {settings.concepts.denoise}") for name in idle)
    if "comparison" in given:
        yield "method", "--methods chooses what is compared"
        yield "shard", "a comparison learns from all its videos at once"


def idle_settings(settings: Settings, methods: Collection[Any], given: Collection[str]) -> list[str]:
    """One line for each changed setting that has no effect.

    `given` names what the job has: `videos` or `ready features`, and any of `source`, `unlabelled videos`, `concepts`,
    `text` and `comparison`.
    """
    idle = list(_idle_prefixes(settings, list(map(name_of, methods)), given))
    return [
        f"the setting {name} has no effect: {reason}"
        for name in changed_settings(settings)
        if (reason := next((reason for prefix, reason in idle if name.startswith(prefix)), None))
    ]


def check_descriptions_used(settings: Settings, descriptions: object) -> None:
    """Refuses descriptions that a built-in method would ignore."""
    if isinstance(settings.method, str) and not (settings.method == "auto" and settings.auto.names):
        raise UserError(f"{descriptions}: descriptions have no effect unless the method is auto, with auto.names on")


def check_inputs_used(settings: Settings, has_source: bool, has_unlabeled: bool, has_video: bool) -> None:
    """Reports sets that a built-in method would ignore."""
    if not isinstance(method := settings.method, str):
        return
    if has_unlabeled and (has_source or not has_video) and method not in ("auto", "amkl", "dtsvm"):
        log.warning("--unlabeled has no effect: the method %s does not use such videos", method)
    if has_source and method == "svm_t":
        log.warning("--source gives only the vocabularies: the method svm_t learns from the target alone")
