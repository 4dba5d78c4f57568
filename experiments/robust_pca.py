"""The exact-recovery table of Candes, Li, Ma and Wright (2011), and the background of a surveillance clip.

python -m experiments.robust_pca --frames=escalator.npz
"""

import itertools

import jax
import numpy as np
from absl import app, flags

from evjax import ops
from evjax.report.figures import new_figure
from experiments import options
from experiments.references.low_rank import corrupted, rank

FRAMES = flags.DEFINE_string("frames", None, "An .npz with grey `frames` [n, H, W].", required=True)
SIZES = flags.DEFINE_list("sizes", "500,1000", "The sides n of the matrices.")


def main(_: list[str]) -> None:
    rows = []
    for n, share, dtype in itertools.product(map(int, SIZES.value), (0.05, 0.1), ("float32", "float64")):
        matrix, truth = corrupted(n, n, n // 20, share, spread=n**-0.5)
        with jax.enable_x64(dtype == "float64"):
            found = jax.device_get(ops.constrained_low_rank(matrix.astype(dtype)))
        error = np.linalg.norm(found.low_rank - truth) / np.linalg.norm(truth)
        rows.append([n, f"{share:.0%}", dtype, f"{rank(found.low_rank)} of {n // 20}", f"{error:.1e}", found.steps])

    frames = np.load(FRAMES.value)["frames"].astype(np.float32)
    found = ops.constrained_low_rank(frames.reshape(len(frames), -1), tol=1e-4)
    figure = new_figure(9, 5)
    parts = {"Frame": frames, "Low rank": found.low_rank, "Sparse": abs(found.sparse)}
    for row, moment in zip(figure.subplots(2, 3), (len(frames) // 4, -1), strict=True):
        for axes, (title, part) in zip(row, parts.items(), strict=True):
            axes.imshow(part[moment].reshape(frames.shape[1:]), cmap="gray", vmin=0, vmax=255)
            axes.set(title=title, xticks=[], yticks=[])
    options.publish("robust_pca", ["n", "Errors", "Type", "Rank", "Relative error", "Steps"], rows, figure)


if __name__ == "__main__":
    app.run(main)
