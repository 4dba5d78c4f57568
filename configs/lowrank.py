from ml_collections import ConfigDict

import evjax


def get_config() -> ConfigDict:
    """Dehghan et al.: concept scores for long videos, cleaned by constrained low-rank recovery. Needs --concepts.

    Train with:

        evjax train --config lowrank --target mine/ --concepts concepts.csv --out model.evjax

    To measure it on the composed events of docs/results.md, see the column `constrained` of:

        python -m experiments.studies.concepts --folders=DIR,DIR,DIR --shares=0.1
    """
    config = evjax.config.defaults()
    config.method = "amkl"
    config.features = ("stip", "trajectories")
    config.stip.height = 80
    config.stip.encoding.kind = "fisher"
    config.concepts.alone = True
    config.svm.c = 1.0
    config.crop_borders = False
    return config
