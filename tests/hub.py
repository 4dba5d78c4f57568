"""Real weights for tests."""

import pytest

from evjax.io.storage.downloads import HubUnreachable


def downloaded(network):
    """The network with its weights fetched. Only a hub that cannot be reached skips the test."""
    try:
        assert network.fingerprint
    except HubUnreachable as error:
        pytest.skip(str(error))
    return network
