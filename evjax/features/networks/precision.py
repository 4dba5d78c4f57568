"""Chooses between float32 and bfloat16 for a network's matrix products."""

import contextlib
import functools
from pathlib import Path

import jax


@functools.cache
def _has_fast_bfloat16() -> bool:
    """Whether the hardware multiplies bfloat16 itself. Elsewhere it is emulated, and is no faster than float32."""
    device = jax.devices()[0]
    if device.platform != "cpu":
        capability = str(getattr(device, "compute_capability", "")).partition(".")[0]
        return device.platform == "tpu" or (capability.isdigit() and int(capability) >= 8)
    with contextlib.suppress(OSError):
        return "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    return False


def resolve_precision(setting: str) -> str:
    """`float32` or `bfloat16`, for a setting that may also be `auto`."""
    if setting != "auto":
        return setting
    return "bfloat16" if _has_fast_bfloat16() else "float32"
