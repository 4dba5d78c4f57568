from ml_collections import ConfigDict

import evjax


def get_config() -> ConfigDict:
    """Adds DINOv2 and SigLIP embeddings, and the events' names. Needs the extra `pretrained`, and 0.9 GB of weights."""
    config = evjax.config.defaults()
    config.features = ("motion", "dinov2", "siglip")
    return config
