from ml_collections import ConfigDict

import evjax


def get_config() -> ConfigDict:
    """Dense motion features. Needs no download."""
    return evjax.config.defaults()
