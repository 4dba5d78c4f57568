"""Studies and benchmarks, which import only what a user of evjax can.

Run each from the checkout, as in `python -m experiments.studies.tasks --help`.

    studies/      measure accuracy; their figures are in docs/results.md
    benchmarks/   measure time and memory; their figures are in docs/performance.md
    datasets/     read published data, and derive new sets from it
    references/   plain versions of the algorithms, which tests and benchmarks compare with
    common/       the flags and the output that the programs share
"""
