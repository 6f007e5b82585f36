import threading
import time
from datetime import date, timedelta
from email import message_from_bytes, policy

import pytest

from mailguard.console.reporting.weekly import send_report, send_reports
from mailguard.delivery.mailings import Round
from mailguard.delivery.notices import NoticeError
from tests.console.reporting.test_report import ANN, DAY, HAM, SPAM, letter, record
from tests.support.daemon import Daemon
from tests.support.sink import Sink
from tests.support.site import Site

DUE = Round.latest(7, 0)


@pytest.fixture
def sink():
    with Sink() as server:
        yield server


def server(sink, **settings):
    return {"relay": f"127.0.0.1:{sink.port}", **settings}


def last_week(site):
    record(site, letter("x", "<a&b@spam.test>"), SPAM, {ANN: "rejected"}, ago=time.time() - DUE.start + DAY)


def test_it_covers_last_week_and_is_sent_once_even_if_it_had_to_wait(tmp_path, new_site, sink):
    site = new_site(tmp_path, server=server(sink, postmaster="boss@one.test"))
    record(site, letter("this week"), HAM, {ANN: "delivered"})
    send_report(site.config, DUE)
    assert not sink.connections
    last_week(site)
    sink.script["RCPT"] = b"451 4.3.0 Later"
    with pytest.raises(NoticeError):
        send_report(site.config, DUE)
    sink.script.clear()
    for _ in range(2):
        send_report(site.config, DUE)
    [sent] = sink.messages
    mail, monday = message_from_bytes(sent.data, policy=policy.default), date.fromtimestamp(DUE.start)
    assert sent.rcpts == [b"RCPT TO:<boss@one.test>"]
    assert mail["Subject"].endswith(f"{monday - timedelta(7)} to {monday - timedelta(1)}: needs attention")
    text, page = (mail.get_body([kind]).get_content() for kind in ("plain", "html"))
    assert "1    100.0%  all" in text and "a&b@spam.test" in text and "a&amp;b@spam.test" in page


@pytest.mark.parametrize(
    ("settings", "recipients"),
    [
        ({}, []),
        ({"local_domains": ["one.test"]}, []),
        ({"local_domains": ["one.test"], "weekly_report": True}, [b"RCPT TO:<postmaster@one.test>"]),
        ({"postmaster": "boss@one.test", "weekly_report": False}, []),
    ],
)
def test_it_goes_only_where_it_was_asked_for(tmp_path, sink, settings, recipients):
    last_week(site := Site(tmp_path, server=server(sink, **settings)))
    (stop := threading.Event()).set()
    send_reports(site.config, stop)
    assert [line for sent in sink.messages for line in sent.rcpts] == recipients


@pytest.mark.slow
def test_the_daemon_sends_it_to_a_postmaster_who_is_named(tmp_path, sink):
    last_week(site := Site(tmp_path / "site"))
    config = {"server": {"postmaster": "boss@one.test"}}
    with Daemon(tmp_path, relay=sink.port, config=config, state_dir=site.state) as daemon:
        daemon.wait_for_log("the weekly report was sent to <boss@one.test>")
    assert b"rule=notice" in sink.wait_for(1)[0].data
