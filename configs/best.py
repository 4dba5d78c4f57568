from ml_collections import ConfigDict

import evjax


def get_config() -> ConfigDict:
    """Adds the video network X-CLIP to motion, and reads the events' names. The first run downloads 0.8 GB.

    Train with:

        evjax train --config best --target mine/ --source web/ --unlabeled pile/ --out model.evjax

    To measure it on one of the tasks of docs/results.md:

        python -m experiments.studies.tasks --config=best --tasks=$DATA/tasks/interactions
    """
    config = evjax.config.defaults()
    config.features = ("motion", "xclip")
    return config
