import gc
import weakref

from mailguard.core.envelope import Envelope
from mailguard.filter.checks.check import Mail
from mailguard.filter.engine import Engine
from mailguard.filter.network_checks import NetworkChecks
from tests.support.mail import sample
from tests.support.site import Site


def test_no_check_keeps_a_replaced_snapshot_open(tmp_path):
    """A worker freezes what it starts with, so the collector would never free a cycle."""
    site = Site(tmp_path, checks={"authentication": False}, server={"local_domains": ["example.test"]})
    engine = Engine(site.trained().config)
    checks, snapshot = NetworkChecks(engine.site), weakref.ref(engine.site.snapshot)
    gc.disable()
    try:
        engine.judge(Mail(Envelope("pipe", recipients=("ann@example.test",)), sample("ham", 500)))
        del engine, checks
        assert snapshot() is None
    finally:
        gc.enable()
