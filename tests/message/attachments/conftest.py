import pytest

from tests.support.clamav import Clamd


@pytest.fixture(scope="package")
def clamd():
    with Clamd() as server:
        yield server
