import pytest

from tests.support.daemon import Daemon
from tests.support.mail import train_on_samples
from tests.support.network import free_port


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A state directory that no test may teach."""
    folder = tmp_path_factory.mktemp("trained")
    return train_on_samples(folder / "state", folder)


@pytest.fixture(scope="module")
def daemon(request, trained, tmp_path_factory):
    """A trained daemon with every listener, and the test module's CONFIG if it has one."""
    ports = {name: free_port() for name in ("lmtp", "milter", "spamd")}
    options = [f"--{name}=127.0.0.1:{port}" for name, port in ports.items()]
    config = getattr(request.module, "CONFIG", {})
    with Daemon(tmp_path_factory.mktemp("daemon"), *options, config=config, state_dir=trained) as daemon:
        vars(daemon).update(ports)
        yield daemon
