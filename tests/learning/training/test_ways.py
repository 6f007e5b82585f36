"""How a lesson was taught, and what the door found out about it, is no evidence."""

import re

import pytest

from mailguard.learning.training.intake import Material
from mailguard.learning.training.messages import learn_message
from mailguard.learning.training.trainer import open_trainer
from mailguard.message.features.tokens import Scan
from mailguard.records.history.database import open_history
from mailguard.services.lessons import teach
from mailguard.store.lessons import layer_of
from tests.support.actors import admin
from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.mail import message, sample
from tests.support.milter import MilterClient, edited
from tests.support.network import free_port, wait_until
from tests.support.senders import AUTHOR, BANK, GOOD, OUR_NAME, senders_dns, settings
from tests.support.sink import Sink
from tests.support.site import Site
from tests.support.smtp import READER, Client

pytestmark = pytest.mark.slow

SCORERS = "corrected", "graham", "fisher", "multinomial", "binary", "bernoulli"
RECEIPT = message("Thank you for your order. Your parcel is on its way, and the invoice follows.", "Order 7")
DELIVERED = (
    b"Return-Path: <a@bank.example>\r\nDelivered-To: reader@example.test\r\n"
    b"X-Original-To: reader@example.test\r\nOriginal-Recipient: rfc822;reader@example.test\r\n"
    b"Received: from mx.example.test by store.example.test with LMTP id 7; Tue, 1 Dec 2026 10:00:02 +0000\r\n"
    b"Status: RO\r\nX-Mozilla-Status: 0001\r\nX-Rspamd-Queue-Id: 4F\r\nDKIM-Filter: OpenDKIM Filter\r\n"
    b"X-MS-Exchange-CrossTenant-AuthAs: Anonymous\r\nX-MS-Has-Attach: \r\nX-Google-Smtp-Source: AGHT\r\n"
    b"ARC-Seal: i=1; a=rsa-sha256; cv=none; d=host.example; s=arc; b=AAAA\r\n"
)
PASSED = f"Authentication-Results: {OUR_NAME}; spf=pass smtp.mailfrom=bank.example; dmarc=pass\r\n".encode()


def from_bank(raw):
    return raw.replace(b"sender@example.org", AUTHOR.encode())


@pytest.fixture(scope="module")
def door(tmp_path_factory):
    """A daemon that asks DNS, and holds mail whose subject is Held."""
    folder, milter = tmp_path_factory.mktemp("door"), free_port()
    with senders_dns() as dns, Sink() as sink:
        rules = [{"name": "hold", "subject": "Held", "action": "quarantine"}]
        config = {**settings(dns), "learning": {"self_start": False}, "rules": rules}
        site = Site(folder / "site", **config)
        options = {"relay": sink.port, "config": config, "state_dir": site.state}
        with Daemon(folder, f"--milter=127.0.0.1:{milter}", **options) as daemon:
            vars(daemon).update(site=site, sink=sink, milter=milter)
            yield daemon


def by_proxy(door, raw):
    with Client(door.port) as client:
        client.ask(f"XFORWARD ADDR={GOOD} HELO=bank.example")
        reply = client.send(BANK.sign(raw), AUTHOR)
    assert reply.startswith("250")
    return reply.encode() if "Quarantined" in reply else door.sink.messages[-1].data


def by_milter(door, raw):
    with MilterClient(door.milter) as client:
        client.tell(b"C", b"host\0" + b"4\0\x19%b\0" % GOOD.encode())
        client.tell(b"H", b"bank.example\0")
        return edited(signed := BANK.sign(raw), client.send(signed, sender=AUTHOR))


def id_in(marked):
    return re.search(rb"\bid[= ](\w+)", marked)[1].decode()


def forward_of(raw):
    cover = f"From: {READER}\r\nTo: spam@example.test\r\nContent-Type: message/rfc822\r\n\r\n"
    return cover.encode() + raw


def words_of(site, user=""):
    return {key: row[:4] for key, row in site.counts(layer_of(user))[2].items()}


@pytest.mark.parametrize("way", ["proxy", "milter", "folder", "forward", "release"])
def test_every_way_of_teaching_gives_the_lesson_that_the_bare_file_does(door, tmp_path, way):
    raw = from_bank(message(f"Hello by {way}.", "Held" if way == "release" else "Hello"))
    marked = (by_milter if way == "milter" else by_proxy)(door, raw)
    site, user = door.site, "" if way == "release" else f"{way}@example.test"

    def results():
        with open_history(site.config, create=True) as history:
            return history.text(id_in(marked))[1]

    wait_until(results)
    assert (b"auth-spf", b"pass bank.example") in results()
    if way == "release":
        relay = f"127.0.0.1:{door.sink.port}"
        mailguard("quarantine", "release", id_in(marked), "--config", site.file, "--relay", relay)
    elif way in ("proxy", "milter"):
        teach(admin(site.config, "console"), [id_in(marked)], "ham", user)
    else:
        with open_trainer(site.config) as trainer:
            copy = forward_of(DELIVERED + marked) if way == "forward" else DELIVERED + marked
            learn_message(trainer, copy, "ham", layer_of(user), "command")
    bare = Site(tmp_path)
    bare.teach(("ham", raw))
    assert words_of(site, user) == words_of(bare)


@pytest.mark.parametrize("newer", [{"spam": 3}, {"ham": 3}, {"spam": 60, "ham": 1}], ids=str)
@pytest.mark.parametrize("user", ["", READER])
def test_passing_a_check_changes_no_score_whichever_class_the_newer_lessons_have(tmp_path, newer, user):
    site = Site(tmp_path, people={"authentication_servers": [OUR_NAME]}).trained()
    lessons = [(label, sample(label, 100 + n)) for label, count in newer.items() for n in range(count)]
    site.teach(*[(label, PASSED + BANK.sign(raw)) for label, raw in lessons], user=user)
    for scorer in SCORERS:
        site.configure(people={"authentication_servers": [OUR_NAME]}, filter={"scorer": scorer})
        assert site.judge(PASSED + BANK.sign(RECEIPT), READER).score == site.judge(RECEIPT, READER).score


@pytest.mark.parametrize(
    "hop",
    [
        "from out.shop.example (out.shop.example [192.0.2.1])\n\t(using TLSv1.3 with cipher TLS_AES_256\n"
        "\t(256/256 bits))\n\tby new.example.test (Postfix) with ESMTPS id 4F\n\tfor <ann@example.test>; Tue",
        "from out.shop.example ([192.0.2.1] helo=out.shop.example) by mx.example.test with esmtps "
        "(Exim 4.96) (envelope-from <a@shop.example>) id 1a-2b; Tue",
        "from out.shop.example (192.0.2.1) by mail.example.test (10.0.0.1) with Microsoft SMTP Server; Tue",
    ],
    ids=["postfix", "exim", "exchange"],
)
def test_the_receiving_servers_own_words_and_fields_are_no_evidence(tmp_path, hop):
    def tokens(head):
        passages = Material.of(head.encode() + RECEIPT, Site(tmp_path).config).passages
        return set(Scan([passages]).spellings().values())

    relay = "Received: from gateway.example.test (gateway.example.test [10.0.0.5]) by store; Tue\n"
    found = tokens(f"{relay}X-Acme-Gateway: north\nReceived: {hop}\nX-Campaign: autumn\n") - tokens("")
    client = {f"received:{word}" for word in ("", "out", "shop", "example", "192", "0", "2", "1")}
    assert found == client | {"x-campaign:", "x-campaign:autumn"}
