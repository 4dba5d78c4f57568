"""Times each op beside its peer in one run, on the same input, and checks that the answers agree.

python -m experiments.benchmarks.ops [--ops=chi2,svm]

With EVJAX_DATA set to the folder of real videos and features, those are timed too.
"""

import importlib
import pkgutil
from collections.abc import Sequence

import jax

from experiments.benchmarks import timing, workloads
from experiments.common.command_line import Parser, list_of, run

NAMES = [module.name for module in pkgutil.iter_modules(workloads.__path__)]


def main(words: Sequence[str]) -> int:
    parser = Parser(__doc__)
    parser.add_argument("--ops", type=list_of(str), default=NAMES, help=f"the workloads to time: {', '.join(NAMES)}")
    args = parser.parse(words)
    if not set(args.ops) <= set(NAMES):
        parser.error(f"choose --ops from {', '.join(NAMES)}")
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}\n")
    print("| Op | Input | Peer | Peer, ms | evjax, ms | Times faster | Compile, s | Peak, MB | Error |")
    print("|---|---|---|--:|--:|--:|--:|--:|--:|")
    agreed = True
    for name in args.ops:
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
    run(main)
