"""Every op lowers for accelerators, on a machine that need not have one."""

from functools import partial

import jax
import numpy as np
import pytest

from evjax import ops


def floats(*shape):
    return jax.ShapeDtypeStruct(shape, np.float32)


def ints(*shape):
    return jax.ShapeDtypeStruct(shape, np.int32)


def flags(*shape):
    return jax.ShapeDtypeStruct(shape, np.bool_)


ROWS, WORDS, KERNEL = floats(6, 3), floats(2, 3), floats(6, 6)
MIXTURE = ops.Mixture(floats(2), WORDS, WORDS)
BANK, LABELS = (floats(1, 6, 6), floats(1, 5)), floats(2, 6)
AMKL = (*BANK, LABELS, floats(20), floats(2, 6, 1))
SAMPLE = ops.GpSample(floats(2, 6, 6), ROWS, flags(6), flags(6))
OPEN_SET = (ROWS, KERNEL, ROWS, ints(6), flags(6), flags(6), floats())

# An op, its arrays and its static options. An op has several cases where sizes or options pick another solver.
CASES = [
    ("annotation_basis", [ROWS], {}),
    ("assignment", [floats(2, 3, 3)], {}),
    ("assignment_cost", [floats(2, 3, 3)], {}),
    ("assignment_cost", [floats(2, 9, 9)], {}),
    ("average_precision", [floats(6), flags(6)], {}),
    ("chi2_distances", [ROWS], {}),
    ("condition_on_source", [KERNEL, floats(6, 4), ROWS], {}),
    ("constrained_low_rank", [ROWS, floats(3, 2)], {}),
    ("domain_mismatch", [*BANK, flags(6), flags(6)], {}),
    ("emd", [floats(2, 2, 3)], {}),
    ("emd", [floats(2, 9, 9)], {}),
    ("emd", [floats(2, 3, 3)], {"solver": "ott"}),
    ("emd_plan", [floats(2, 9, 9)], {}),
    ("estimate_transfer", [KERNEL, KERNEL, ROWS, ROWS, flags(6), floats(), floats(), floats()], {}),
    ("euclidean_distances", [ROWS, WORDS], {}),
    ("fisher_statistics", [ROWS, MIXTURE, ints(6)], {"volumes": 8}),
    ("fisher_vectors", [floats(2, 7), MIXTURE], {}),
    ("fit_amkl", AMKL, {}),
    ("fit_amkl_exact", AMKL, {}),
    ("fit_bank_svms", [*BANK, LABELS], {}),
    ("fit_codebook", [ROWS, WORDS], {}),
    ("fit_mixture", [ROWS, WORDS], {}),
    ("fit_open_set_gp", OPEN_SET, {}),
    ("fit_open_set_gp", OPEN_SET, {"exclusive": False}),
    ("fit_projection", [ROWS], {"dim": 2}),
    ("fit_ridge", [KERNEL, ROWS], {}),
    ("fit_sigmoid", [LABELS, LABELS], {}),
    ("fit_svm", [floats(1, 6, 6), LABELS], {}),
    ("held_out_ridge", [KERNEL, ROWS, ints(6)], {}),
    ("kernel_bank", BANK, {}),
    ("kernel_scores", [floats(1, 3, 6), ints(4), ints(4), floats(4), floats(4, 2, 6), floats(2)], {}),
    ("kernel_values", [KERNEL, ints(), floats()], {}),
    ("kernel_widths", [floats(1, 6, 6)], {}),
    ("align_kernels", [floats(2, 6, 6), floats(6, 2), ints(6), *SAMPLE[2:]], {}),
    ("learn_gp_hyperparameters", [SAMPLE, SAMPLE, floats(2), floats()], {}),
    ("merge_volumes", [floats(8, 3)], {"level": 0}),
    ("nearest_word", [ROWS, WORDS], {}),
    ("prelearn", [*BANK, LABELS], {}),
    ("pyramid_distances", [floats(3, 2, 4)], {}),
    ("pyramid_distances", [floats(3, 1, 4)], {"metric": lambda u, v: 1 - u @ v}),
    ("set_pyramid_distances", [floats(3, 2, 2, 4)], {}),
    ("soft_pyramid_distance", [floats(2, 3, 4), floats(2, 3, 4)], {}),
    ("volume_index", [ROWS], {"level": 1}),
    ("word_histograms", [ROWS, WORDS, ints(6)], {"volumes": 8}),
]


@pytest.fixture(scope="module", autouse=True)
def accelerator_layout():
    """Ops read the default backend while they are traced, so traces must not pass in or out of this module."""
    jax.clear_caches()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jax, "default_backend", lambda: "gpu")
        yield
    jax.clear_caches()


def lowered(name, arrays, options, platform):
    op = jax.jit(partial(getattr(ops, name), **options))
    return jax.export.export(op, platforms=[platform])(*arrays).mlir_module()


def test_every_op_has_a_case():
    public = {name: getattr(ops, name) for name in ops.__all__}
    functions = {name for name, value in public.items() if callable(value) and not isinstance(value, type)}
    assert {name for name, *_ in CASES} == functions - {"bank_layout"}  # It runs on the host.


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize(("name", "arrays", "options"), CASES, ids=[name for name, *_ in CASES])
def test_lowers_with_products_in_full_precision(name, arrays, options, platform):
    products = [line for line in lowered(name, arrays, options, platform).splitlines() if ".dot_general " in line]
    assert not [line for line in products if "[HIGHEST, HIGHEST]" not in line]


def test_the_accelerator_branches_are_the_ones_lowered():
    """Only on an accelerator does k-means sum by a product."""
    assert lowered("fit_codebook", [ROWS, WORDS], {}, "cuda").count(".dot_general ") == 2
