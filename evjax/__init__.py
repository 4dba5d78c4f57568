"""Event recognition in videos from very few labels.

Names are imported on first use, so that the command's help and the video workers never wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evjax import config, ops
    from evjax.errors import UserError
    from evjax.io.model_file import load_model as load
    from evjax.io.model_file import save_model as save
    from evjax.pipeline.audit import audit
    from evjax.pipeline.compare import compare
    from evjax.pipeline.demo import demo
    from evjax.pipeline.evaluate import evaluate
    from evjax.pipeline.extract import extract
    from evjax.pipeline.precomputed import compare_distances, score_distances
    from evjax.pipeline.predict import predict, predict_each
    from evjax.pipeline.search import search
    from evjax.pipeline.suggest import suggest
    from evjax.pipeline.train import train
    from evjax.pipeline.upkeep import cache_sizes, clear_cache

__all__ = [
    "UserError",
    "audit",
    "cache_sizes",
    "clear_cache",
    "compare",
    "compare_distances",
    "config",
    "demo",
    "evaluate",
    "extract",
    "load",
    "ops",
    "predict",
    "predict_each",
    "save",
    "score_distances",
    "search",
    "suggest",
    "train",
]

_ELSEWHERE = {
    "UserError": ("errors", "UserError"),
    "compare_distances": ("pipeline.precomputed", "compare_distances"),
    "score_distances": ("pipeline.precomputed", "score_distances"),
    "cache_sizes": ("pipeline.upkeep", "cache_sizes"),
    "clear_cache": ("pipeline.upkeep", "clear_cache"),
    "predict_each": ("pipeline.predict", "predict_each"),
    "load": ("io.model_file", "load_model"),
    "save": ("io.model_file", "save_model"),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'evjax' has no attribute {name!r}")
    if name in ("config", "ops"):
        return importlib.import_module(f"evjax.{name}")
    module, attribute = _ELSEWHERE.get(name, (f"pipeline.{name}", name))
    return getattr(importlib.import_module(f"evjax.{module}"), attribute)


def __dir__() -> list[str]:
    return __all__
