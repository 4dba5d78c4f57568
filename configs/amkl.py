from ml_collections import ConfigDict

import evjax


def get_config() -> ConfigDict:
    """Duan et al. as published: SIFT and space-time interest points at two levels, and A-MKL on 80 kernels.

    Train with:

        evjax train --config amkl --target mine/ --source web/ --unlabeled pile/ --out model.evjax

    To measure it on one of the tasks of docs/results.md:

        python -m experiments.studies.tasks --config=amkl --tasks=$DATA/tasks/interactions
    """
    config = evjax.config.defaults()
    config.method = "amkl"
    config.features = ("sift", "stip")
    config.pyramid.levels = (0, 1)
    config.pyramid.solver = "ott_matching"
    config.svm.c = 1.0
    config.crop_borders = False
    return config
