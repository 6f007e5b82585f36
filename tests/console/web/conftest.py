import pytest

from tests.support.http import WebDaemon
from tests.support.site import Site


@pytest.fixture(scope="module")
def web(request, tmp_path_factory):
    """A trained daemon with a console, and the test module's CONFIG if it has one."""
    site = Site(tmp_path_factory.mktemp("site")).trained()
    config = getattr(request.module, "CONFIG", {})
    with WebDaemon(tmp_path_factory.mktemp("web"), config=config, state_dir=site.state) as daemon:
        yield daemon
