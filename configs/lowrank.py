from ml_collections import ConfigDict

import evjax


def get_config() -> ConfigDict:
    """Dehghan et al.: concept scores for long videos, cleaned by constrained low-rank recovery. Needs --concepts."""
    config = evjax.config.defaults()
    config.method = "amkl"
    config.features = ("stip", "trajectories")
    config.stip.height = 80
    config.stip.encoding.kind = "fisher"
    config.concepts.alone = True
    config.svm.c = 1.0
    return config
