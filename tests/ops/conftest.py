import jax
import pytest


@pytest.fixture(autouse=True)
def no_implicit_broadcasting():
    with jax.numpy_rank_promotion("raise"):
        yield
