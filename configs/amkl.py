from ml_collections import ConfigDict

import evjax


def get_config() -> ConfigDict:
    """Duan et al. as published: SIFT and space-time interest points at two levels, and A-MKL on 80 kernels."""
    config = evjax.config.defaults()
    config.method = "amkl"
    config.features = ("sift", "stip")
    config.pyramid.levels = (0, 1)
    config.pyramid.solver = "ott_matching"
    config.svm.c = 1.0
    return config
