"""Vocabularies, and the encodings that they give to the volumes of a pyramid."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from evjax import ops
from evjax.config.settings import Encoding, LocalSettings
from evjax.ops.compiling import THREADS, jit_lightly, quickly_compiled
from evjax.ops.cores import map_over_cores
from evjax.records import Descriptors

VERSION = 1  # Part of the cache key: raise it with any change to vocabularies or encodings.
_BATCH = 1024  # Descriptors in one call. One shape serves every video, so a new length compiles nothing.
_MOST_BLOCKS = 64  # In a longer video, neighbouring frames share a block.

Arrays = Mapping[str, jax.Array]


class EncodingKind(NamedTuple):
    """One way to pool descriptors."""

    fit: Callable[[np.ndarray, Encoding], tuple[Arrays, jax.Array]]  # From shuffled rows; and whether it converged.
    sums: Callable[[Arrays, jax.Array, jax.Array, int], jax.Array]  # For each volume; they add up over batches.
    normalise: Callable[[Arrays, jax.Array], jax.Array]
    sample_size: Callable[[Encoding], int]
    metric: str


def _fit_words(x: np.ndarray, encoding: Encoding) -> tuple[Arrays, jax.Array]:
    codebook = jit_lightly(ops.fit_codebook)(x, x[: encoding.words], tol=3e-3)
    return {"words": codebook.words}, codebook.converged


def _count_words(vocabulary: Arrays, x: jax.Array, volume: jax.Array, volumes: int) -> jax.Array:
    return ops.word_histograms(x, vocabulary["words"], volume, volumes=volumes)


def _shares(_: Arrays, counts: jax.Array) -> jax.Array:
    return counts / jnp.maximum(counts.sum(-1, keepdims=True), 1)


def _project(vocabulary: Arrays, x: jax.Array) -> jax.Array:
    return jnp.matmul(x - vocabulary["mean"][None], vocabulary["axes"], precision="highest")


def _mixture(vocabulary: Arrays) -> ops.Mixture:
    return ops.Mixture(*(vocabulary[name] for name in ops.Mixture._fields))


@quickly_compiled
@partial(jax.jit, static_argnames="dim")
def _reduce(x: np.ndarray, dim: int) -> tuple[dict[str, jax.Array], jax.Array]:
    projection = ops.fit_projection(x, dim=dim)._asdict()
    return projection, _project(projection, jnp.asarray(x))


@partial(jit_lightly, static=("gaussians",))
def _fit_mixture(x: jax.Array, gaussians: int) -> ops.MixtureFit:
    return ops.fit_mixture(x, x[:gaussians])


def _fit_fisher(x: np.ndarray, encoding: Encoding) -> tuple[Arrays, jax.Array]:
    """The steps are compiled apart, so parts that are reduced to one size share the code that fits a mixture."""
    projection, reduced = _reduce(x, dim=encoding.dim)
    fit = _fit_mixture(reduced, encoding.gaussians)
    occupancy = {"occupancy": np.float32(encoding.occupancy)} if encoding.occupancy else {}
    return projection | fit.mixture._asdict() | occupancy, fit.converged


def _fisher_sums(vocabulary: Arrays, x: jax.Array, volume: jax.Array, volumes: int) -> jax.Array:
    return ops.fisher_statistics(_project(vocabulary, x), _mixture(vocabulary), volume, volumes=volumes)


def _fisher_vectors(vocabulary: Arrays, sums: jax.Array) -> jax.Array:
    vectors = ops.fisher_vectors(sums, _mixture(vocabulary))
    if "occupancy" not in vocabulary:
        return vectors
    # The gradients say only how descriptors lie within each Gaussian, and miss videos that differ in which they use.
    share = vocabulary["occupancy"]
    return jnp.hstack([jnp.sqrt(1 - share) * vectors, jnp.sqrt(share * _shares(vocabulary, sums[..., 0]))])


def _add_up(_: Arrays, x: jax.Array, volume: jax.Array, volumes: int) -> jax.Array:
    return jnp.matmul(jax.nn.one_hot(volume, volumes).T, x, precision="highest")  # A GPU scatters in no fixed order.


def _unit_length(_: Arrays, sums: jax.Array) -> jax.Array:
    return sums / jnp.maximum(jnp.linalg.norm(sums, axis=-1, keepdims=True), 1e-30)


def _add_up_and_count(vocabulary: Arrays, x: jax.Array, volume: jax.Array, volumes: int) -> jax.Array:
    return _add_up(vocabulary, jnp.pad(x, ((0, 0), (0, 1)), constant_values=1), volume, volumes)


def _average(_: Arrays, sums: jax.Array) -> jax.Array:
    return sums[:, :-1] / jnp.maximum(sums[:, -1:], 1)


def _unit_sum(_: Arrays, sums: jax.Array) -> jax.Array:
    return sums / jnp.maximum(sums.sum(-1, keepdims=True), 1e-30)


def _fit_nothing(x: np.ndarray, encoding: Encoding) -> tuple[Arrays, jax.Array]:
    return {}, jnp.array(True)


KINDS = {
    "mean": EncodingKind(_fit_nothing, _add_up, _unit_length, lambda encoding: 0, "euclidean"),
    "average": EncodingKind(_fit_nothing, _add_up_and_count, _average, lambda encoding: 0, "euclidean"),
    "histogram": EncodingKind(_fit_nothing, _add_up, _unit_sum, lambda encoding: 0, "chi2"),
    "words": EncodingKind(_fit_words, _count_words, _shares, lambda encoding: 40 * encoding.words, "chi2"),
    "fisher": EncodingKind(
        _fit_fisher, _fisher_sums, _fisher_vectors, lambda encoding: 750 * encoding.gaussians, "euclidean"
    ),
}
KINDS["blocks"] = KINDS["words"]._replace(metric="emd")


def fit_vocabulary(sample: Descriptors, encoding: Encoding, seed: int) -> dict[str, np.ndarray]:
    """Arrays named `<part>.<name>`, and `converged`."""
    # Repeating a small sample up to the full size keeps to one shape.
    rows = np.resize(np.random.default_rng(seed).permutation(len(sample)), KINDS[encoding.kind].sample_size(encoding))
    fit = KINDS[encoding.kind].fit
    fitted = map_over_cores(lambda x: fit(x[rows].astype(np.float32), encoding), sample.parts.values())
    fits = jax.device_get(dict(zip(sample.parts, fitted, strict=True)))
    vocabulary = {f"{part}.{name}": array for part, (arrays, _) in fits.items() for name, array in arrays.items()}
    return vocabulary | {"converged": np.array(all(converged for _, converged in fits.values()))}


def of_part(vocabulary: Arrays, part: str) -> Arrays:
    return {name.removeprefix(f"{part}."): array for name, array in vocabulary.items() if name.startswith(f"{part}.")}


@partial(jit_lightly, static=("kind", "level"), without=THREADS)
def _sums(vocabulary: Arrays, parts: Arrays, positions: jax.Array, kind: str, level: int) -> Arrays:
    volume = ops.volume_index(positions, level=level)
    return {
        part: KINDS[kind].sums(of_part(vocabulary, part), x.astype(jnp.float32), volume, 8**level)
        for part, x in parts.items()
    }


@partial(jit_lightly, static=("kind", "levels"))
def _normalise(vocabulary: Arrays, sums: Arrays, kind: str, levels: tuple[int, ...]) -> Arrays:
    return {
        f"{part}/L{level}": KINDS[kind].normalise(of_part(vocabulary, part), ops.merge_volumes(total, level=level))
        for part, total in sums.items()
        for level in levels
    }


def _batches(chunks: Iterable[Descriptors]) -> Iterator[Descriptors]:
    """Exactly `_BATCH` rows each, and at least one batch. Padding has NaN for a position."""
    held: list[Descriptors] = []
    for chunk in chunks:
        rest = Descriptors.join([*held, chunk])
        while len(rest) > _BATCH:
            yield rest[:_BATCH]
            rest = rest[_BATCH:]
        held = [rest]
    padding = (0, _BATCH - len(rest)), (0, 0)
    parts = {name: np.pad(part, padding) for name, part in rest.parts.items()}
    yield Descriptors(np.pad(rest.positions, padding, constant_values=np.nan), parts)


def encode(
    chunks: Iterable[Descriptors], duration: float, vocabulary: Arrays, feature: LocalSettings, levels: tuple[int, ...]
) -> dict[str, np.ndarray]:
    """One clip's encodings, named `<part>/L<level>`, in memory that does not grow with its length."""
    kind = feature.encoding.kind
    if kind == "blocks":
        return _encode_blocks(
            chunks, max(math.ceil(duration * feature.rate - 0.01), 1), feature.rate, vocabulary, levels
        )
    extent = np.array([duration, 1, 1], np.float32)
    total = None
    for batch in _batches(chunks):
        sums = jax.tree.map(np.asarray, _sums(vocabulary, batch.parts, batch.positions / extent, kind, max(levels)))
        total = sums if total is None else jax.tree.map(np.add, total, sums)
    return jax.device_get(_normalise(vocabulary, total, kind, levels))


def _encode_blocks(
    chunks: Iterable[Descriptors], frames: int, rate: float, vocabulary: Arrays, levels: tuple[int, ...]
) -> dict[str, np.ndarray]:
    """[volumes, blocks, words]: a block is the part of one frame that lies in a volume."""
    moments, finest = min(frames, _MOST_BLOCKS), 2 ** max(levels)
    counts: dict[str, np.ndarray] = {}
    for batch in _batches(chunks):
        t, y, x = batch.positions[~np.isnan(batch.positions[:, 0])].T
        moment = np.minimum(np.rint(t * rate).astype(int) * moments // frames, moments - 1)
        row, column = np.minimum(np.array([y, x]) * finest, finest - 1).astype(int)
        for part, descriptors in batch.parts.items():
            words = vocabulary[f"{part}.words"]
            total = counts.setdefault(part, np.zeros((moments, finest, finest, len(words)), np.float32))
            nearest = np.asarray(jit_lightly(ops.nearest_word)(descriptors, words))
            np.add.at(total, (moment, row, column, nearest[: len(t)]), 1)
    return {f"{part}/L{level}": _block_sets(total, 2**level) for part, total in counts.items() for level in levels}


def _block_sets(counts: np.ndarray, side: int) -> np.ndarray:
    """Volumes share a frame where the frames do not divide evenly, so that a video's sets have one size, never 0."""
    moments, finest, _, words = counts.shape
    blocks = counts.reshape(moments, side, finest // side, side, finest // side, words).sum((2, 4))
    blocks /= np.maximum(blocks.sum(-1, keepdims=True), 1)
    size = -(-moments // side)
    members = np.linspace(0, moments - size, side).round().astype(int)[:, None] + np.arange(size)
    return blocks.astype(np.float16)[members].transpose(0, 2, 3, 1, 4).reshape(side**3, size, words)
