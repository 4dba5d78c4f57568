from ml_collections import ConfigDict

import evjax


def get_config() -> ConfigDict:
    """Dense motion features. Needs no download.

    Train with:

        evjax train --target mine/ --source web/ --unlabeled pile/ --out model.evjax

    To measure it on one of the tasks of docs/results.md:

        python -m experiments.studies.tasks --config=default --tasks=$DATA/tasks/interactions
    """
    return evjax.config.defaults()
