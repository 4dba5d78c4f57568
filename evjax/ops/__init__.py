"""Arrays in, arrays out: pure functions that work under `jax.jit` and `jax.vmap`."""

from evjax.ops.amkl import fit_amkl, prelearn
from evjax.ops.amkl_exact import fit_amkl_exact
from evjax.ops.assignment import assignment_cost
from evjax.ops.calibration import fit_sigmoid
from evjax.ops.codebook import fit_codebook, nearest_word, word_histograms
from evjax.ops.distances import chi2_distances, euclidean_distances
from evjax.ops.emd import emd
from evjax.ops.fisher import Mixture, MixtureFit, fisher_statistics, fisher_vectors, fit_mixture, fit_projection
from evjax.ops.kernels import KERNEL_FAMILIES, domain_mismatch, kernel_bank, kernel_scores, kernel_values, kernel_widths
from evjax.ops.low_rank import Recovery, annotation_basis, constrained_low_rank
from evjax.ops.metrics import average_precision
from evjax.ops.pyramid import pyramid_distances
from evjax.ops.ridge import fit_ridge, held_out_ridge
from evjax.ops.set_pyramid import set_pyramid_distances
from evjax.ops.soft_pyramid import soft_pyramid_distance
from evjax.ops.svm import Svms, fit_bank_svms, fit_svm
from evjax.ops.volumes import merge_volumes, volume_index

__all__ = [
    "KERNEL_FAMILIES",
    "Mixture",
    "MixtureFit",
    "Recovery",
    "Svms",
    "annotation_basis",
    "assignment_cost",
    "average_precision",
    "chi2_distances",
    "constrained_low_rank",
    "domain_mismatch",
    "emd",
    "euclidean_distances",
    "fisher_statistics",
    "fisher_vectors",
    "fit_amkl",
    "fit_amkl_exact",
    "fit_bank_svms",
    "fit_codebook",
    "fit_mixture",
    "fit_projection",
    "fit_ridge",
    "fit_sigmoid",
    "fit_svm",
    "held_out_ridge",
    "kernel_bank",
    "kernel_scores",
    "kernel_values",
    "kernel_widths",
    "merge_volumes",
    "nearest_word",
    "prelearn",
    "pyramid_distances",
    "set_pyramid_distances",
    "soft_pyramid_distance",
    "volume_index",
    "word_histograms",
]
