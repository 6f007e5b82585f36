import pytest

from tests.support.daemon import Daemon
from tests.support.network import free_port
from tests.support.sink import Sink
from tests.support.smtp import Client


@pytest.fixture(scope="module")
def module_sink():
    with Sink() as sink:
        yield sink


@pytest.fixture
def sink(module_sink):
    module_sink.reset()
    return module_sink


@pytest.fixture(scope="module")
def proxy(request, module_sink, tmp_path_factory):
    """A daemon in front of the sink, with the test module's CONFIG if it has one."""
    config, lmtp_port = getattr(request.module, "CONFIG", {}), free_port()
    folder, options = tmp_path_factory.mktemp("proxy"), ("--lmtp", f"127.0.0.1:{lmtp_port}")
    with Daemon(folder, *options, relay=module_sink.port, config=config) as daemon:
        daemon.lmtp_port = lmtp_port
        yield daemon


@pytest.fixture
def client(proxy, sink):
    with Client(proxy.port) as client:
        yield client
