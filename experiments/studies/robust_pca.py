"""The exact-recovery table of Candes, Li, Ma and Wright (2011), and the background of a surveillance clip.

python -m experiments.studies.robust_pca --frames=escalator.npz
"""

import itertools
from collections.abc import Sequence

import jax
import numpy as np

from evjax import ops
from evjax.report.figures import new_figure
from experiments.common.command_line import Parser, list_of, run
from experiments.common.results import publish
from experiments.references.low_rank import corrupted, rank


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__, publishes=True)
    parser.add_argument("--frames", required=True, help="an .npz with grey `frames` [n, H, W]")
    parser.add_argument("--sizes", type=list_of(int), default="500,1000", help="the sides n of the matrices")
    args = parser.parse(words)
    rows = []
    for n, share, dtype in itertools.product(args.sizes, (0.05, 0.1), ("float32", "float64")):
        matrix, truth = corrupted(n, n, n // 20, share, spread=n**-0.5)
        with jax.enable_x64(dtype == "float64"):
            found = jax.device_get(ops.constrained_low_rank(matrix.astype(dtype)))
        error = np.linalg.norm(found.low_rank - truth) / np.linalg.norm(truth)
        rows.append([n, f"{share:.0%}", dtype, f"{rank(found.low_rank)} of {n // 20}", f"{error:.1e}", found.steps])

    frames = np.load(args.frames)["frames"].astype(np.float32)
    found = ops.constrained_low_rank(frames.reshape(len(frames), -1), tol=1e-4)
    figure = new_figure(9, 5)
    parts = {"Frame": frames, "Low rank": found.low_rank, "Sparse": abs(found.sparse)}
    for row, moment in zip(figure.subplots(2, 3), (len(frames) // 4, -1), strict=True):
        for axes, (title, part) in zip(row, parts.items(), strict=True):
            axes.imshow(part[moment].reshape(frames.shape[1:]), cmap="gray", vmin=0, vmax=255)
            axes.set(title=title, xticks=[], yticks=[])
    publish(args.out / "robust_pca", ["n", "Errors", "Type", "Rank", "Relative error", "Steps"], rows, figure)


if __name__ == "__main__":
    run(main)
