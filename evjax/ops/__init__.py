"""Arrays in, arrays out: pure functions that work under `jax.jit` and `jax.vmap`."""

from evjax.ops.gaussian.alignment import align_kernels
from evjax.ops.gaussian.kernel import GpHyperparameters, GpSample, learn_gp_hyperparameters
from evjax.ops.gaussian.open_set import OpenSetFit, fit_open_set_gp
from evjax.ops.gaussian.transfer import SourcePosterior, condition_on_source, estimate_transfer
from evjax.ops.geometry.distances import chi2_distances, euclidean_distances
from evjax.ops.geometry.pyramid import pyramid_distances
from evjax.ops.geometry.set_pyramid import SetDistances, set_pyramid_distances
from evjax.ops.geometry.soft_pyramid import SoftDistance, soft_pyramid_distance
from evjax.ops.geometry.volumes import merge_volumes, volume_index
from evjax.ops.learning.amkl import Prelearned, fit_amkl, prelearn
from evjax.ops.learning.amkl_exact import fit_amkl_exact
from evjax.ops.learning.amkl_objective import Amkl
from evjax.ops.learning.calibration import Sigmoid, fit_sigmoid
from evjax.ops.learning.kernels import (
    KERNEL_FAMILIES,
    bank_layout,
    domain_mismatch,
    kernel_bank,
    kernel_scores,
    kernel_values,
    kernel_widths,
)
from evjax.ops.learning.low_rank import Recovery, annotation_basis, constrained_low_rank
from evjax.ops.learning.metrics import average_precision
from evjax.ops.learning.ridge import fit_ridge, held_out_ridge
from evjax.ops.learning.svm import Svms, fit_bank_svms, fit_svm
from evjax.ops.quantize.codebook import Codebook, fit_codebook, nearest_word, word_histograms
from evjax.ops.quantize.fisher import (
    Mixture,
    MixtureFit,
    Projection,
    fisher_statistics,
    fisher_vectors,
    fit_mixture,
    fit_projection,
)
from evjax.ops.transport.assignment import Assignment, assignment, assignment_cost
from evjax.ops.transport.emd import Transport, TransportPlan, emd, emd_plan

__all__ = [
    "KERNEL_FAMILIES",
    "Amkl",
    "Assignment",
    "Codebook",
    "GpHyperparameters",
    "GpSample",
    "Mixture",
    "MixtureFit",
    "OpenSetFit",
    "Prelearned",
    "Projection",
    "Recovery",
    "SetDistances",
    "Sigmoid",
    "SoftDistance",
    "SourcePosterior",
    "Svms",
    "Transport",
    "TransportPlan",
    "align_kernels",
    "annotation_basis",
    "assignment",
    "assignment_cost",
    "average_precision",
    "bank_layout",
    "chi2_distances",
    "condition_on_source",
    "constrained_low_rank",
    "domain_mismatch",
    "emd",
    "emd_plan",
    "estimate_transfer",
    "euclidean_distances",
    "fisher_statistics",
    "fisher_vectors",
    "fit_amkl",
    "fit_amkl_exact",
    "fit_bank_svms",
    "fit_codebook",
    "fit_mixture",
    "fit_open_set_gp",
    "fit_projection",
    "fit_ridge",
    "fit_sigmoid",
    "fit_svm",
    "held_out_ridge",
    "kernel_bank",
    "kernel_scores",
    "kernel_values",
    "kernel_widths",
    "learn_gp_hyperparameters",
    "merge_volumes",
    "nearest_word",
    "prelearn",
    "pyramid_distances",
    "set_pyramid_distances",
    "soft_pyramid_distance",
    "volume_index",
    "word_histograms",
]
