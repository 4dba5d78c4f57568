"""Arrays in, arrays out: pure functions that work under `jax.jit` and `jax.vmap`."""
