"""A stand-in for X-CLIP that sees only colour, and videos for it to see."""

import numpy as np

from evjax.features.networks import snippet_encoder, xclip
from evjax.io.video import write_video

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


class ColourNetwork:
    location, revision, fingerprint, logit_scale, widths = "colours", "", "colours", 20.0, (3, 3)

    def __init__(self):
        self.snippets = []  # All that it has embedded.

    def install(self, monkeypatch):
        for module in (xclip, snippet_encoder):
            monkeypatch.setattr(module, "open_xclip", lambda location, revision: self)
        return self

    def embed_snippets(self, snippets, precision):
        self.snippets += (snippets := list(snippets))
        means = np.mean(snippets, (1, 2, 3), dtype="f8")
        return np.tile(means / np.linalg.norm(means, axis=1, keepdims=True), 2).astype("f4")

    def embed_texts(self, texts):
        return np.array([[0.1 + (colour in text.split()) for colour in COLOURS] for text in texts], "f4")


def write_colours(path, *scenes, moves=True):
    """Each scene is a colour, or `black`, and its seconds. A dark square keeps a coloured frame from being blank."""
    path.parent.mkdir(parents=True, exist_ok=True)
    colours = [COLOURS.get(colour, (0, 0, 0)) for colour, seconds in scenes for _ in range(round(8 * seconds))]
    frames = np.tile(np.array(colours, np.uint8)[:, None, None], (1, 64, 64, 1))
    for number, frame in enumerate(frames):
        left = 8 + moves * (3 * number % 41)
        frame[24:32, left : left + 8] = 0
    write_video(path, frames, 8)
    return path
