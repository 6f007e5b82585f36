"""Fixtures that run a test on both kinds of store."""

import pytest

from tests.support.site import Site


@pytest.fixture(scope="session")
def postgres():
    from tests.support.postgres import Postgres

    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def new_site(request):
    """Like Site, and each site has a store of its own."""
    if request.param == "sqlite":
        return Site
    server = request.getfixturevalue("postgres")
    return lambda folder, **settings: Site(folder, server.new_url(), **settings)


only_sqlite = pytest.mark.parametrize("new_site", ["sqlite"], indirect=True)
