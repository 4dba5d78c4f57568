"""Every setting, declared once with its default, meaning and allowed values.

Layers below `pipeline` are handed these frozen sections, never a ConfigDict.
"""

from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")


def setting(default: T, meaning: str, **allowed: Any) -> T:
    """Declares a setting. `allowed` holds any of `choices`, `least`, `above` and `most`."""
    return field(default=default, metadata={"meaning": meaning, **allowed})


@dataclass(frozen=True)
class Encoding:
    kind: str = setting("fisher", "How a volume's descriptors become one vector", choices=("fisher", "words"))
    words: int = setting(1000, "Size of the codebook, for words", least=2, most=20_000)
    gaussians: int = setting(32, "Size of the mixture, for Fisher vectors", least=1, most=1024)
    dim: int = setting(48, "Principal components kept, for Fisher vectors", least=1)


@dataclass(frozen=True)
class Motion:
    rate: float = setting(12.5, "Frames sampled a second", above=0, most=120)
    height: int = setting(120, "Pixels on a frame's shorter side", least=64, most=1080)
    density: int = setting(64, "Most cuboids of each size kept at one moment", least=1)
    encoding: Encoding = Encoding()


@dataclass(frozen=True)
class Pyramid:
    levels: tuple[int, ...] = setting((0,), "Level l cuts a video into 8^l volumes", choices=(0, 1, 2))
    aligned: bool = setting(True, "Whether a volume may match one at another place or time")


@dataclass(frozen=True)
class Svm:
    c: float = setting(1.0, "Cost of a margin violation", above=0)
    tol: float = setting(1e-3, "Largest violation of the optimality conditions that counts as solved", above=0)
    max_steps: int = setting(1_000_000, "Most solver steps for one SVM", least=1)


@dataclass(frozen=True)
class Amkl:
    prior_cost: float = setting(20.0, "Cost of leaning on the prelearned classifiers (the paper's lambda)", above=0)
    theta: float = setting(1e-5, "Weight of the SVM objective against the domain mismatch", above=0)
    max_steps: int = setting(15, "Most updates of the kernel weights", least=1)


@dataclass(frozen=True)
class Settings:
    seed: int = setting(0, "Seed of every random choice", least=0, most=2**31 - 1)
    method: str = setting("amkl", "How the classifier is learned", choices=("amkl", "svm_t"))
    features: tuple[str, ...] = setting(("motion",), "What is extracted from each video", choices=("motion",))
    motion: Motion = Motion()
    pyramid: Pyramid = Pyramid()
    svm: Svm = Svm()
    amkl: Amkl = Amkl()
