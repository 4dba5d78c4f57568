from ml_collections import ConfigDict

import evjax


def get_config() -> ConfigDict:
    """Dense motion features. Needs no download.

    Train with:

        evjax train --target mine/ --source web/ --unlabeled pile/ --out model.evjax

    With three labelled clips an event, expect a MAP of 80.2 ± 3.4 on fights, 97.6 ± 0.9 on interactions and
    93.2 ± 2.8 on workouts, the tasks of docs/results.md:

        python -m experiments.studies.tasks --config=default --tasks=$DATA/tasks/interactions
    """
    return evjax.config.defaults()
