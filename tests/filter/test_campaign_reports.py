"""Each way of reporting a campaign to one host reaches another that shares its PostgreSQL."""

import itertools

import pytest

from tests.support.http import WebDaemon
from tests.support.near_copies import campaign_copy
from tests.support.network import wait_until
from tests.support.spamd import ask, request

pytestmark = pytest.mark.slow

ANN, BOB = "ann@example.test", "bob@example.test"
WAYS = "console", "api", "tell"


@pytest.fixture(scope="module")
def hosts(postgres, tmp_path_factory):
    config, folder = {"store": {"url": postgres.new_url()}}, tmp_path_factory.mktemp("one")
    telling = {"server": {"spamd": f"unix:{folder}/spamd", "spamd_allow_tell": True}}
    with (
        WebDaemon(folder, config=config | telling) as web,
        WebDaemon(tmp_path_factory.mktemp("two"), config=config) as other,
    ):
        yield web, other


def teach(web, way, mail_id, raw, label):
    """Without a label, forget."""
    deed = f"learn?label={label}&" if label else "forget?"
    if way == "tell":
        told = f"Message-class: {label}\r\nSet: local\r\n" if label else "Remove: local\r\n"
        assert b"Did" in ask(str(web.folder / "spamd"), request("TELL", raw, f"User: {ANN}\r\n{told}"))
    elif way == "console" and label:
        cookie, csrf = web.sign_in()
        assert web.submit(f"/messages/{mail_id}/teach", cookie, csrf=csrf, label=label).status == 303
    elif way == "console":
        assert web.api(f"/verdicts/{mail_id}/forget", "POST").status == 200
    else:
        assert web.api(f"/verdicts/{mail_id}/{deed}user={ANN}", "POST").status == 200


@pytest.mark.parametrize("way", WAYS)
def test_a_report_starts_it_and_ham_or_forgetting_ends_it(hosts, way):
    web, other = hosts
    copies = (campaign_copy(way, number) for number in itertools.count())

    def await_marking(is_marked):
        def rule():
            return other.api(f"/verdicts/{other.take(next(copies), recipients=[BOB])}").json["rule"]

        wait_until(lambda: (rule() == "campaign") == is_marked, lambda: other.log)

    first, second = [(web.take(raw, recipients=[ANN]), raw) for raw in itertools.islice(copies, 2)]
    await_marking(False)
    teach(web, way, *first, "spam")
    await_marking(True)
    teach(web, way, *second, "ham")
    await_marking(False)
    teach(web, way, *second, None)
    await_marking(True)
    teach(web, way, *first, None)
    await_marking(False)
