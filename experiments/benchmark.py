"""Times each op beside its peer in one run, on the same input, and checks that the answers agree.

python -m experiments.benchmark [--ops=chi2,svm]

With EVJAX_DATA set to the folder of real videos and features, those are timed too.
"""

import importlib
import pkgutil

import jax
from absl import app, flags

from experiments import timing, workloads

NAMES = [module.name for module in pkgutil.iter_modules(workloads.__path__)]
OPS = flags.DEFINE_list("ops", NAMES, "The workloads to time.")
flags.register_validator(OPS, lambda ops: set(ops or ()) <= set(NAMES), f"Choose from {', '.join(NAMES)}.")


def main(_: list[str]) -> int:
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}\n")
    print("| Op | Input | Peer | Peer, ms | evjax, ms | Times faster | Compile, s | Peak, MB | Error |")
    print("|---|---|---|--:|--:|--:|--:|--:|--:|")
    agreed = True
    for name in OPS.value:
        for case in importlib.import_module(f"{workloads.__name__}.{name}").cases():
            result = timing.measure(case)
            agrees = result.error <= case.tolerance
            agreed &= agrees
            print(
                f"| {name} | {case.size} | {case.peer_name} | {1e3 * result.peer_seconds:,.1f} "
                f"| {1e3 * result.seconds:,.1f} | {result.peer_seconds / result.seconds:.1f} "
                f"| {max(result.first_seconds - result.seconds, 0):.1f} | {result.peak_bytes / 1e6:,.0f} "
                f"| {result.error:.0e}{'' if agrees else ' DISAGREES'} |"
            )
    return 0 if agreed else 1


if __name__ == "__main__":
    app.run(main)
