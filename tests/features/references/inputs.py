"""The generated frames and the phrases on which evjax's networks are compared with those of transformers."""

from pathlib import Path

import numpy as np

STORED = Path(__file__).with_name("transformers.npz")
MODELS = {
    "dinov2": "facebook/dinov2-small",
    "siglip": "google/siglip-base-patch16-224",
    "xclip": "microsoft/xclip-base-patch32",
}
PHRASES = ("A dog in the sea!", "café  push-ups, 2 of them", "a long way round and " * 30)


def moving_disc(count):
    """RGB uint8 [count, 224, 224, 3]: a red disc crossing a textured ground. Integers make it the same everywhere."""
    t, y, x = np.indices((count, 224, 224))
    ground = np.stack([(x * y) % 97 + 40, y // 2 + 60, 250 - y + 5 * ((x // 16 + y // 16) % 2)], axis=-1)
    is_disc = (x - 30 - 160 * t // count) ** 2 + (y - 150 + 8 * t) ** 2 < 28**2
    return np.where(is_disc[..., None], (220, 40, 30), ground).astype(np.uint8)
