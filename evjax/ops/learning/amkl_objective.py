"""The function that A-MKL minimises over the kernel weights, and what both of its solvers return."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from evjax.ops.learning.kernels import bank_products, check_bank, mix_kernels, quadratic_forms
from evjax.ops.learning.svm import fit_svm


class Amkl(NamedTuple):
    kernel_weights: jax.Array  # [E, kernels]: d.
    prior_weights: jax.Array  # [E, P]: beta.
    coef: jax.Array  # [E, n]: alpha * y.
    bias: jax.Array  # [E]
    objective: jax.Array  # [E, max_steps + 1]: G at the start and after each step. The last value fills the rest.
    steps: jax.Array  # [E]
    converged: jax.Array  # [E]: the kernel weights settled within `max_steps`.
    svm_converged: jax.Array  # [E]: so did the SVM on the final weights.

    @property
    def value(self) -> jax.Array:
        """G at `kernel_weights`, [E]."""
        return self.objective[..., -1]

    def scores(
        self, distances: jax.Array, gamma: jax.Array | None = None, *, priors: ArrayLike | None = None
    ) -> jax.Array:
        """`f(x) = sum_i v_i sum_k d_k K_k(x, x_i) + beta.F(x) + b` for m new videos, [m, E].

        Args:
            distances: [channels, m, n], from the new videos to the training videos or, with no `gamma`, precomputed
                kernels [kernels, m, n].
            gamma: The widths of the fit.
            priors: F at the new videos, [E, m, P], as from `Prelearned.scores`. Needed unless the fit had none.
        """
        mixed = bank_products(distances, gamma, self.kernel_weights.T[:, :, None] * self.coef[None]).sum(0)
        shape = (*mixed.shape, self.prior_weights.shape[1])
        priors = jnp.zeros((*mixed.shape, 0)) if priors is None else jnp.asarray(priors)
        if priors.shape != shape:
            raise ValueError(f"priors must be [E, m, P] = {shape}, the prelearned classifiers' scores of these videos")
        return (
            mixed + jnp.einsum("emp,ep->em", priors, self.prior_weights, precision="highest") + self.bias[:, None]
        ).T


class Objective(NamedTuple):
    """`G(d) = 1/2 (h.d)^2 + theta J(d)` for each event. The fields are the arguments of `fit_amkl`."""

    distances: jax.Array
    gamma: jax.Array | None
    y: jax.Array
    mismatch: jax.Array
    priors: jax.Array
    c: ArrayLike
    prior_cost: float
    theta: float
    svm_tol: ArrayLike
    svm_max_steps: int

    def start(self, max_steps: int) -> Amkl:
        """Checks the shapes, and gives uniform weights that are not yet evaluated: any trial improves on them."""
        kernels = check_bank(self.distances, self.gamma)
        if self.y.ndim != 2 or self.priors.shape[:-1] != self.y.shape or self.mismatch.shape != (kernels,):
            raise ValueError(
                f"y must be [E, n], priors [E, n, P] and mismatch [{kernels}], "
                f"not {self.y.shape}, {self.priors.shape} and {self.mismatch.shape}"
            )
        events, n, columns = self.priors.shape
        return Amkl(
            kernel_weights=jnp.full((events, kernels), 1 / kernels, jnp.float32),
            prior_weights=jnp.zeros((events, columns), jnp.float32),
            coef=jnp.zeros((events, n), jnp.float32),
            bias=jnp.zeros(events, jnp.float32),
            objective=jnp.full((events, max_steps + 1), jnp.inf, jnp.float32),
            steps=jnp.full(events, -1, jnp.int32),
            converged=jnp.zeros(events, bool),
            svm_converged=jnp.zeros(events, bool),
        )

    def step_to(self, weights: jax.Array, last: Amkl, active: jax.Array) -> Amkl:
        """The fit one step after `last`, at these weights. Only the `active` events' SVMs are solved."""
        prior_kernel = jnp.matmul(self.priors, self.priors.mT, precision="highest") / self.prior_cost
        svm = fit_svm(
            mix_kernels(self.distances, self.gamma, weights) + prior_kernel,
            jnp.where(active[:, None], self.y, 0)[:, None],
            jnp.broadcast_to(self.c, self.y.shape)[:, None],
            start=last.coef[:, None],
            tol=self.svm_tol,
            max_steps=self.svm_max_steps,
        )
        svm = jax.tree.map(lambda field: field[:, 0], svm)
        value = (self.squared_mmd(weights) ** 2 / 2 + self.theta * svm.objective).astype(jnp.float32)
        steps = last.steps + 1
        beta = jnp.einsum("enp,en->ep", self.priors, svm.coef, precision="highest") / self.prior_cost
        from_now = jnp.arange(last.objective.shape[1])[None] >= steps[:, None]
        return Amkl(
            kernel_weights=jnp.where(jnp.isnan(value)[:, None], jnp.nan, weights),
            prior_weights=beta.astype(jnp.float32),
            coef=svm.coef,
            bias=svm.bias,
            objective=jnp.where(from_now, value[:, None], last.objective),
            steps=steps,
            converged=last.converged,
            svm_converged=svm.converged,
        )

    def squared_mmd(self, weights: jax.Array) -> jax.Array:
        """`h.d`, the squared distance between the domains' means under each event's mixed kernel."""
        return (weights * self.mismatch[None]).sum(-1)

    def half_norms(self, fit: Amkl) -> jax.Array:
        """`q_k = 1/2 v' K_k v`, [E, kernels]: minus the derivative of J by each weight."""
        return quadratic_forms(self.distances, self.gamma, fit.coef).astype(jnp.float32) / 2

    def gradient(self, fit: Amkl) -> jax.Array:
        """`h (h.d) - theta q`, [E, kernels]."""
        pull = self.squared_mmd(fit.kernel_weights)[:, None] * self.mismatch[None]
        return (pull - self.theta * self.half_norms(fit)).astype(jnp.float32)
