"""No front end lets infected mail, or mail that was not scanned, go by."""

import asyncio
import contextlib
import shutil
import signal

import pytest

from mailguard.cli.doctor.scanning import check_attachments, check_clamav
from mailguard.filter.gateway import Gateway, Mail, Setup
from mailguard.filter.network_checks import check_now
from mailguard.records.quarantine.manager import Quarantine
from mailguard.records.quarantine.spool import Spool
from mailguard.services.release import NotDeliveredError, objection_to_release, release
from tests.support.actors import admin
from tests.support.clamav import INFECTED, MARKER, MAX_STREAM_BYTES, NAME, Clamd
from tests.support.command import mailguard
from tests.support.envelopes import envelope_of
from tests.support.exim import Exim
from tests.support.files import part, pdf, with_file, with_parts, zipped
from tests.support.http import WebDaemon
from tests.support.mail import message
from tests.support.network import free_port
from tests.support.recipes import printed
from tests.support.site import Site
from tests.support.smtp import Client, send, verdict_of
from tests.support.spamd import ask, request, spamc

VERBS = ("CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS")


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, clamd):
    lmtp, spamd = free_port(), free_port()
    listeners = "--lmtp", f"127.0.0.1:{lmtp}", "--spamd", f"127.0.0.1:{spamd}"
    checks = {"clamav": f"127.0.0.1:{clamd.port}"}
    with WebDaemon(tmp_path_factory.mktemp("daemon"), *listeners, config={"checks": checks}) as daemon:
        daemon.lmtp, daemon.spamd, daemon.checks = lmtp, spamd, checks
        yield daemon


def test_lmtp_and_the_metrics(daemon):
    with Client(daemon.lmtp, "LHLO") as client:
        assert client.send(with_file("a.pdf", pdf("Hi", locked=True))).startswith("250")
        assert client.send(INFECTED).startswith("250 2.0.0 Quarantined")
    assert len(daemon.delivered()) == 1
    metrics = daemon.request("/metrics").text
    for check, outcome in (("virus", "clean"), ("virus", "infected"), ("attachments", "encrypted")):
        assert f'mailguard_check_results_total{{check="{check}",outcome="{outcome}"}} 1' in metrics


@pytest.mark.parametrize("verb", VERBS)
def test_spamd(daemon, verb):
    assert b"Spam: False" in ask(daemon.spamd, request(verb, message()))
    answer = ask(daemon.spamd, request(verb, INFECTED))
    assert INFECTED[-100:] not in answer
    if verb == "HEADERS":
        assert answer.startswith(b"SPAMD/1.5 75 ")
    else:
        assert b"Spam: True ; 1000.0 /" in answer
    assert (b"Action: reject" in answer) == verb.startswith("REPORT")


def assert_replaced(notice, state_dir):
    assert verdict_of(notice) == "spam" and b"Subject: Hello" in notice and NAME.encode() in notice
    assert b"notes.bin" not in notice
    assert Spool(state_dir).read(notice.split()[-1].decode())[1] == INFECTED


def test_spamc_is_given_a_notice_in_its_place(daemon):
    assert_replaced(spamc(daemon.spamd, INFECTED, "-u", "ann@example.test").stdout, daemon.state_dir)


def test_the_notice_is_in_its_readers_language(daemon, tmp_path):
    site = Site(tmp_path, checks=daemon.checks, people={"recipients": {"example.test": {"language": "pl"}}})
    notice = mailguard("filter", "--config", site.file, "--user", "ann@example.test", stdin=INFECTED).stdout
    assert_replaced(notice, site.state)
    assert "zatrzymał tę wiadomość.\r\nZawiera wirusa." in notice.decode()


def test_exim(daemon, tmp_path):
    settings = Site(tmp_path, checks=daemon.checks, limits={"message_bytes": 10_000}).file

    def exim_asking(port):
        return Exim(*printed("exim", "--config", settings, "--spamd", f"127.0.0.1:{port}").values())

    with exim_asking(daemon.spamd) as exim:
        for log_in in (False, True):
            replies = [
                exim.send(raw, log_in)[0][:3] for raw in (message(), INFECTED, message("long\n" * 3000))
            ]
            assert replies == ["250", "550", "552"]
    with exim_asking(free_port()) as exim:
        assert exim.send(message(), log_in=True)[0].startswith("451")


def test_mail_too_large_for_clamd_is_refused_at_once_or_held(daemon):
    raw = with_file("a", bytes(2 * MAX_STREAM_BYTES))
    assert send(daemon.port, raw).startswith("552 5.3.4 Message too large to be scanned")
    assert "raise its StreamMaxLength" in daemon.log
    with Client(daemon.lmtp, "LHLO") as client:
        mail_id = client.send(raw).removeprefix("250 2.0.0 Quarantined (id ").removesuffix(")")
    site = Site(daemon.folder / "site", state_dir=str(daemon.state_dir), checks=daemon.checks)
    assert Quarantine(site.config).read(mail_id)[0].needs_administrator
    with pytest.raises(NotDeliveredError, match="raise its StreamMaxLength"):
        release(admin(site.config), mail_id)
    assert all(b" 75 " in ask(daemon.spamd, request(verb, raw)) for verb in ("CHECK", "PROCESS"))


def test_a_scanner_that_hangs(daemon, clamd):
    daemon.reload({"checks": daemon.checks | {"clamav_timeout_seconds": 0.1}})
    clamd.process.send_signal(signal.SIGSTOP)
    try:
        assert send(daemon.port, message()).startswith("451")
        assert all(b" 75 " in ask(daemon.spamd, request(verb, message())) for verb in VERBS)
    finally:
        clamd.process.send_signal(signal.SIGCONT)
        daemon.reload({"checks": daemon.checks})


def piped(folder, raw, succeed, **settings):
    return mailguard("filter", "--config", Site(folder, **settings).file, stdin=raw, succeed=succeed)


def test_the_pipe(tmp_path, clamd):
    checks = {"clamav": clamd.address}
    assert verdict_of(piped(tmp_path, message(), True, checks=checks).stdout) == "untrained"
    notice = piped(tmp_path, INFECTED.replace(b"\r", b""), True, checks=checks).stdout
    assert b"\r" not in notice
    assert_replaced(notice, Site(tmp_path).state)
    # With nowhere to hold it, the caller must keep it.
    shutil.rmtree(held := tmp_path / "state" / "quarantine")
    held.touch()
    done = piped(tmp_path, INFECTED, False, checks=checks)
    assert (done.returncode, done.stdout) == (75, b"")


def test_the_pipe_passes_no_unscanned_end(tmp_path, clamd):
    raw = message("word\n" * 200_000 + MARKER.decode())
    settings = {"checks": {"clamav": clamd.address}, "limits": {"message_bytes": 1000}}
    done = piped(tmp_path, raw, False, **settings)
    assert (done.returncode, done.stdout) == (75, b"") and b"limits.message_bytes" in done.stderr
    assert piped(tmp_path, raw, True, **settings, filter={"mode": "observe"}).stdout.endswith(raw)


def test_mail_that_cannot_be_parsed_is_scanned(tmp_path, clamd, monkeypatch):
    def fail(*_):
        raise ValueError

    monkeypatch.setattr("mailguard.filter.engine.ParsedMessage", fail)
    site = Site(tmp_path, checks={"clamav": clamd.address}, server={"maildir": str(tmp_path / "Maildir")})

    async def by_daemon(raw):
        with contextlib.closing(Gateway(Setup(site.config))) as gateway:
            return await gateway.judge(Mail(envelope_of("smtp"), raw))

    def by_command(raw):
        check_now(site.engine, [mail := Mail(envelope_of("pipe"), raw)])
        return site.engine.judge(mail)

    for judge in (lambda raw: asyncio.run(by_daemon(raw)), by_command):
        assert [judge(raw).overall.rule for raw in (INFECTED, message())] == ["virus", "scoring-error"]


def test_doctor(tmp_path, clamd):
    def finding(address, size):
        config = Site(tmp_path, checks={"clamav": address}, limits={"message_bytes": size}).config
        [found] = check_clamav(config)
        return found

    assert not finding(clamd.address, MAX_STREAM_BYTES // 2).remedy
    assert "StreamMaxLength and MaxFileSize to 3M" in finding(clamd.address, MAX_STREAM_BYTES + 1).remedy
    assert "cannot be reached" in finding(f"unix:{tmp_path}/none", 1000).fact
    [found] = check_attachments(Site(tmp_path).config)
    assert (found.fact, found.remedy) == ("archives, office files, PDFs and QR codes are opened", "")


@pytest.mark.parametrize(
    "setting", ["MaxFileSize 500K", "MaxScanSize 500K", "MaxFileSize 500K\nAlertExceedsMax yes"]
)
def test_doctor_finds_a_limit_past_which_clamd_does_not_look(tmp_path, setting):
    with Clamd(setting) as clamd:
        config = Site(tmp_path, checks={"clamav": clamd.address}, limits={"message_bytes": 2**20}).config
        [found] = check_clamav(config)
    assert "without scanning" in found.fact and "MaxFileSize to 2M and MaxScanSize" in found.remedy


NEWSLETTER = 'Content-Type: text/html\n\n<html><a href="https://clicks.example.net/1">https://bank.example.com/</a></html>'


@pytest.mark.parametrize("setting", ["", "HeuristicScanPrecedence yes"])
def test_a_heuristic_is_evidence_and_masks_no_signature(tmp_path, setting):
    newsletter, infected = (
        with_parts(NEWSLETTER),
        with_parts(NEWSLETTER, part(zipped({"a": MARKER}), "a.zip")),
    )

    def judged(raw, **settings):
        site = Site(tmp_path, checks={"clamav": clamd.address}, **settings)
        check_now(site.engine, [mail := Mail(envelope_of("smtp"), raw)])
        decision = site.engine.judge(mail).overall
        return mail.results["virus"][0], decision, objection_to_release(site.config, raw)

    with Clamd(setting) as clamd:
        found, decision, objection = judged(newsletter)
        assert (found.outcome, decision.action, objection) == ("suspicious", "deliver", "")
        assert "Heuristics.Phishing.Email" in found.sentence
        rules = [{"name": "guess", "check": {"virus": "suspicious"}, "action": "spam"}]
        assert judged(newsletter, rules=rules)[1].rule == "rule:guess"
        found, decision, objection = judged(infected)
        assert (found.outcome, decision.rule, objection) == (
            "infected",
            "virus",
            f"ClamAV finds {NAME} in it",
        )
