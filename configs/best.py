from ml_collections import ConfigDict

import evjax


def get_config() -> ConfigDict:
    """Adds DINOv2 and SigLIP embeddings, and the events' names. Needs the extra `pretrained`, and 0.9 GB of weights.

    Train with:

        evjax train --config best --target mine/ --source web/ --unlabeled pile/ --out model.evjax

    With three labelled clips an event, expect a MAP of 80.6 ± 5.1 on fights, 97.5 ± 0.7 on interactions and
    99.4 ± 0.3 on workouts, the tasks of docs/results.md:

        python -m experiments.studies.tasks --config=best --tasks=$DATA/tasks/interactions
    """
    config = evjax.config.defaults()
    config.features = ("motion", "dinov2", "siglip")
    return config
