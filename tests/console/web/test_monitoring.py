import json
import os
import re
import signal
import socket
import sys
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.http import WebDaemon
from tests.support.mail import GTUBE, message
from tests.support.network import wait_until
from tests.support.site import Site
from tests.support.smtp import Client, send


def total(web, name, **labels):
    families = text_string_to_metric_families(web.request("/metrics").text)
    samples = [row for family in families for row in family.samples if row.name == f"mailguard_{name}"]
    assert samples
    return sum(row.value for row in samples if labels.items() <= row.labels.items())


def test_metrics_are_summed_over_workers_and_outlive_them(tmp_path):
    with WebDaemon(tmp_path, "--reject-above", "0.9", workers=2) as web:
        fresh = web.request("/metrics").text
        for check, outcome in (
            ("gtube", "found"),
            ("virus", "error"),
            ("spf", "timeout"),
            ("lists", "error"),
        ):
            assert f'mailguard_check_results_total{{check="{check}",outcome="{outcome}"}} 0.0\n' in fresh
        assert 'mailguard_messages_total{status="deferred",verdict="none",via="milter"} 0.0\n' in fresh
        manual = (Path(__file__).parents[3] / "docs/reference/api.md").read_text()
        documented = {
            (f"mailguard_{name}", kind)
            for names, kind in re.findall(r"(?m)^\| (.*) \| (counter|gauge|histogram) \|", manual)
            for name in re.findall(r"`(\w+)", names)
        }
        wait_until(lambda: "store_check_age" in web.request("/metrics").text)
        assert set(re.findall(r"# TYPE (\S+) (\S+)", web.request("/metrics").text)) == documented
        _, *workers, console = web.children()
        # With one worker stopped, the other must take the mail.
        for resting in workers:
            os.kill(resting, signal.SIGSTOP)
            with Client(web.port) as client:
                assert [client.send(message(body))[0] for body in ("Hello", "Again", GTUBE)] == list("225")
            os.kill(resting, signal.SIGCONT)
        for child in (workers[0], console):
            os.kill(child, signal.SIGKILL)
        web.wait_for_log("starting another", 2)
        assert total(web, "messages_total") == total(web, "message_seconds_bucket", le="+Inf") == 6
        assert total(web, "messages_total", via="smtp", verdict="spam", status="rejected") == 2
        assert total(web, "check_results_total", check="gtube", outcome="found") == 2
        wait_until(lambda: total(web, "workers_alive") == 2)
        assert not any(private in web.request("/metrics").text for private in ("@", "example", "127.0"))


def test_health_follows_the_store(tmp_path):
    site = Site(tmp_path / "site").trained()
    store = site.state / "store.sqlite"
    with WebDaemon(tmp_path, state_dir=site.state) as web:
        wait_until(lambda: web.request("/healthz").status == 200)
        assert web.request("/healthz").json["trained"] and total(web, "lessons") == 80
        store.rename(tmp_path / "away")
        wait_until(lambda: web.request("/healthz").status == 503)
        answer = web.request("/healthz?only=mail")
        assert (answer.status, answer.json["status"], total(web, "store_reachable")) == (200, "degraded", 0)
        assert str(tmp_path) not in answer.text
        assert "store cannot be reached" in web.request("/", Cookie=web.sign_in()[0]).text
        (tmp_path / "away").rename(store)
        wait_until(lambda: web.request("/healthz").status == 200)


def test_a_failed_reload_shows_until_one_succeeds(tmp_path):
    with WebDaemon(tmp_path) as web:
        wait_until(lambda: web.request("/healthz").status == 200)
        assert total(web, "reload_failed") == 0
        web.reload("filter: {reject_above: 0.09999, colour: red}")
        # A new console process knows it too.
        os.kill(web.children()[-1], signal.SIGKILL)
        web.wait_for_log("starting another")
        alert, balancer = web.request("/healthz"), web.request("/healthz?only=mail")
        assert (alert.status, balancer.status, total(web, "reload_failed")) == (503, 200, 1)
        assert (balancer.json["status"], balancer.json["reload_failed"]) == ("degraded", True)
        assert "last reload failed" in balancer.text and str(tmp_path) not in balancer.text
        web.reload({})
        assert total(web, "reload_failed") == 0
        wait_until(lambda: web.request("/healthz").status == 200)


def test_web_stack_is_in_one_process_and_mail_does_not_wait_for_it(tmp_path):
    with WebDaemon(tmp_path) as web:
        processes = [web.process.pid, *web.children()]
        has_it = ["markupsafe" in Path(f"/proc/{pid}/maps").read_text() for pid in processes]
        assert has_it == [False, False, False, True]
        os.kill(processes[-1], signal.SIGSTOP)
        assert send(web.port, message()).startswith("250")
        os.kill(processes[-1], signal.SIGCONT)
        web.reload({"console": {"url": "http://new.example.test"}})
        assert web.api("/stats", Host="new.example.test").status == 200
        assert (
            b"answering on"
            in web.run("doctor", "--http", f"127.0.0.1:{web.http}", "--maildir", web.maildir).stdout
        )


def test_console_takes_a_socket_from_systemd(tmp_path):
    activate = (
        "import os, socket, sys; s = socket.create_server(('127.0.0.1', int(sys.argv[1]))); "
        "os.dup2(s.fileno(), 3); os.set_inheritable(3, True); "
        "os.environ.update(LISTEN_PID=str(os.getpid()), LISTEN_FDS='1', LISTEN_FDNAMES='http'); "
        "os.execv(sys.argv[2], sys.argv[2:])"
    )
    web = WebDaemon(tmp_path)
    web.command = [sys.executable, "-c", activate, web.http, *web.command]
    with web:
        assert web.api("/stats").status == 200
        assert web.run("console").stdout.decode().startswith(web.url)


def test_console_on_a_unix_socket(tmp_path):
    with WebDaemon(tmp_path, "--http", f"unix:{tmp_path}/http") as web, socket.socket(socket.AF_UNIX) as sock:
        sock.connect(f"{tmp_path}/http")
        headers = f"Host: localhost\r\nAuthorization: Bearer {web.secret}\r\n"
        sock.sendall(f"GET /api/v1/stats HTTP/1.0\r\n{headers}\r\n".encode())
        assert b" 200 " in sock.recv(100)
        assert b"console.url" in web.run("console", succeed=False).stderr


def test_json_log(tmp_path):
    with WebDaemon(tmp_path, "--log-format", "json") as web:
        send(web.port, message(GTUBE), sender='"a b\\" c"@example.org')
    lines = [json.loads(line) for line in web.log.splitlines()]
    [line] = [line for line in lines if "id" in line]
    assert (line["from"], line["to"]) == ('"a b\\" c"@example.org', ["reader@example.test"])
    assert (line["level"], line["verdict"], line["score"], line["status"]) == ("info", "spam", 1, "delivered")
