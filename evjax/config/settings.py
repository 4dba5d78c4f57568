"""Every setting, declared once with its default, meaning and allowed values.

Layers below `pipeline` are handed these frozen sections, never a ConfigDict.
"""

from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Protocol, TypeVar

T = TypeVar("T")


# Where each method is defined. Nothing is imported until it is used, so that settings can be checked without JAX.
METHODS = {
    "svm_t": "evjax.methods.duan.averaged:svm_t",
    "svm_at": "evjax.methods.duan.averaged:svm_at",
    "fr": "evjax.methods.duan.averaged:fr",
    "asvm": "evjax.methods.duan.averaged:asvm",
    "mkl": "evjax.methods.duan.amkl:mkl",
    "dtsvm": "evjax.methods.duan.amkl:dtsvm",
    "amkl": "evjax.methods.duan.amkl:amkl",
    "auto": "evjax.methods.auto:auto",
}
FEATURES: dict[str, str] = {}  # The same for features, filled from the sections of `Settings`.
_NETWORK = "evjax.features.networks.feature:NetworkFeature"
_VIDEO_NETWORK = "evjax.features.networks.feature:VideoNetworkFeature"


def setting(default: T, meaning: str, **allowed: Any) -> T:
    """Declares a setting. `allowed` holds any of `choices`, `least`, `above`, `most` and `objects_with`."""
    return field(default=default, metadata={"meaning": meaning, **allowed})


def feature(section: T, made_by: str) -> T:
    """Declares a feature: its settings, and the class that is called with its name and those settings."""
    return field(default=section, metadata={"made_by": made_by})


@dataclass(frozen=True)
class Encoding:
    kind: str = setting(
        "fisher",
        "A volume becomes a Fisher vector, a word histogram, or a set of blocks with a word histogram each",
        choices=("fisher", "words", "blocks"),
    )
    words: int = setting(1000, "Size of the codebook, for words and blocks", least=2, most=20_000)
    gaussians: int = setting(32, "Size of the mixture, for Fisher vectors", least=1, most=1024)
    dim: int = setting(48, "Principal components kept, for Fisher vectors", least=1)
    occupancy: float = setting(0.0, "Share of a Fisher vector given to how full each Gaussian is", least=0, most=1)


class LocalSettings(Protocol):
    """What the section of every feature with local descriptors has."""

    @property
    def rate(self) -> float: ...
    @property
    def encoding(self) -> Encoding: ...


@dataclass(frozen=True)
class Motion:
    rate: float = setting(12.5, "Frames sampled a second", above=0, most=120)
    height: int = setting(120, "Pixels on a frame's shorter side", least=64, most=1080)
    density: int = setting(64, "Most cuboids of each size kept at one moment", least=1)
    robust: bool = setting(
        True, "Whether low frame rates, cuts, fades and sensor noise are kept from passing for motion"
    )
    encoding: Encoding = Encoding(occupancy=0.4)


@dataclass(frozen=True)
class Appearance:
    rate: float = setting(2.0, "Frames sampled a second", above=0, most=120)
    encoding: ClassVar[Encoding] = Encoding("mean")


@dataclass(frozen=True)
class Sift:
    rate: float = setting(2.0, "Frames sampled a second", above=0, most=120)
    height: int = setting(240, "Pixels on a frame's shorter side", least=64, most=1080)
    encoding: Encoding = Encoding("blocks", words=2500)


@dataclass(frozen=True)
class Stip:
    rate: float = setting(12.5, "Frames sampled a second", above=0, most=120)
    height: int = setting(120, "Pixels on a frame's shorter side", least=64, most=1080)
    encoding: Encoding = Encoding("words")


@dataclass(frozen=True)
class Trajectories:
    rate: float = setting(12.5, "Frames sampled a second", above=0, most=120)
    height: int = setting(120, "Pixels on a frame's shorter side", least=64, most=1080)
    density: int = setting(192, "Most trajectories that start at one moment", least=1)
    encoding: Encoding = Encoding()


@dataclass(frozen=True)
class Embedding:
    model: str = setting("", "A name on the Hugging Face hub, or a folder with the same files")
    rate: float = setting(0.5, "Frames embedded a second", above=0, most=30)
    encoding: ClassVar[Encoding] = Encoding("mean")
    reads_text: ClassVar[bool] = False


@dataclass(frozen=True)
class JointEmbedding(Embedding):
    """Of a network that embeds text in the same space as frames."""

    reads_text: ClassVar[bool] = True


@dataclass(frozen=True)
class VideoEmbedding:
    """Of a network that embeds several frames together, and text in the same space."""

    model: str = setting("", "A name on the Hugging Face hub, or a folder with the same files")
    precision: str = setting(
        "auto",
        "Of the network's products; auto takes bfloat16 where the hardware has it",
        choices=("auto", "float32", "bfloat16"),
    )
    encoding: ClassVar[Encoding] = Encoding("mean")


@dataclass(frozen=True)
class Ready:
    distance: str = setting(
        "auto",
        "How ready features are compared; auto takes chi2 for counts and histograms",
        choices=("auto", "chi2", "euclidean"),
    )
    files: tuple[str, ...] = setting((), "Files of ready features whose ids are the videos' paths, to use beside them")


@dataclass(frozen=True)
class Pyramid:
    levels: tuple[int, ...] = setting((0,), "Level l cuts a video into 8^l volumes", choices=(0, 1, 2))
    aligned: bool = setting(True, "Whether a volume may match one at another place or time")
    solver: str = setting(
        "batched",
        "What matches blocks and volumes: evjax's batched solvers, OTT for the volumes alone, or OTT for both",
        choices=("batched", "ott_matching", "ott"),
    )


@dataclass(frozen=True)
class Auto:
    pile: str = setting(
        "infer",
        "Whether videos may show none of the events (open), or each shows one (closed)",
        choices=("infer", "open", "closed"),
    )
    window: float = setting(0.0, "Seconds in a window of a long video; 0 follows the labelled clips", least=0, most=60)
    weigh_features: bool = setting(True, "Whether features are weighted by how likely they make the labels")
    weigh_source: bool = setting(True, "Whether the source counts only as far as the target's labels bear it out")
    clean_labels: bool = setting(True, "Whether source labels that look wrong are mended")
    self_train: bool = setting(True, "Whether unlabelled videos get guessed labels, where the evidence makes that safe")
    names: bool = setting(True, "Whether the events' names are used, when a feature reads text")


@dataclass(frozen=True)
class Svm:
    c: float = setting(10.0, "Cost of a margin violation, in the methods of Duan et al.", above=0)
    tol: float = setting(1e-3, "Largest violation of the optimality conditions that counts as solved", above=0)
    max_steps: int = setting(1_000_000, "Most solver steps for one SVM", least=1)


@dataclass(frozen=True)
class Amkl:
    prior_cost: float = setting(20.0, "Cost of leaning on the prelearned classifiers (the paper's lambda)", above=0)
    theta: float = setting(1e-5, "Weight of the SVM objective against the domain mismatch", above=0)
    priors: str = setting(
        "own_event", "Whose prelearned classifiers an event leans on", choices=("own_event", "all_events")
    )
    solver: str = setting("published", "How the kernel weights are found", choices=("published", "exact"))
    max_steps: int = setting(15, "Most published steps; the exact solver gets 20 trials for each", least=1)


@dataclass(frozen=True)
class ConceptScores:
    alone: bool = setting(False, "Whether concepts are required and, without a source, are the only feature")
    window: float = setting(2.0, "Seconds that a detector sees at once; windows overlap by half", least=0.2)
    denoise: str = setting(
        "constrained", "How training videos' scores are cleaned", choices=("constrained", "rpca", "none")
    )
    sparsity: float = setting(0.0, "Cost of errors, in units of 1 / sqrt(longer side); 0 cross-validates", least=0)
    pull: float = setting(0.0, "Weight of the annotation, for scores up to 1; 0 cross-validates", least=0)
    blend: float = setting(0.5, "Share of the recovered scores in what is trained on; the paper has 1", least=0, most=1)
    relearn: bool = setting(True, "Whether detectors learn again, from the concepts that recovery finds in all videos")


@dataclass(frozen=True)
class Settings:
    seed: int = setting(0, "Seed of every random choice", least=0, most=2**31 - 1)
    method: Any = setting("auto", "How the classifier is learned", choices=METHODS, objects_with="__call__")
    features: tuple[Any, ...] = setting(
        ("motion",), "What is extracted from each video", choices=FEATURES, objects_with="encoder"
    )
    crop_bars: bool = setting(True, "Whether the black bars of a letterboxed video are cut off")
    crop_borders: bool = setting(True, "Whether blurred and coloured borders are cut off too")
    split_long: bool = setting(
        True, "Whether a long video is read in pieces of two minutes, so that all cores share it"
    )
    shard: int = setting(
        7000, "Most labelled videos whose kernel is held whole; past it, auto takes tiles, and others shards", least=10
    )
    motion: Motion = feature(Motion(), "evjax.features.motion.cuboids:MotionFeature")
    appearance: Appearance = feature(Appearance(), "evjax.features.appearance:AppearanceFeature")
    sift: Sift = feature(Sift(), "evjax.features.papers.sift:SiftFeature")
    stip: Stip = feature(Stip(), "evjax.features.papers.stip:StipFeature")
    trajectories: Trajectories = feature(Trajectories(), "evjax.features.papers.trajectories:TrajectoryFeature")
    dinov2: Embedding = feature(Embedding("facebook/dinov2-small"), _NETWORK)
    siglip: Embedding = feature(JointEmbedding("google/siglip-base-patch16-224"), _NETWORK)
    xclip: VideoEmbedding = feature(VideoEmbedding("microsoft/xclip-base-patch32"), _VIDEO_NETWORK)
    ready: Ready = Ready()
    pyramid: Pyramid = Pyramid()
    auto: Auto = Auto()
    svm: Svm = Svm()
    amkl: Amkl = Amkl()
    concepts: ConceptScores = ConceptScores()


FEATURES |= {each.name: each.metadata["made_by"] for each in fields(Settings) if "made_by" in each.metadata}
