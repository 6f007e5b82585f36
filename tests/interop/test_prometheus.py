"""The shipped alert rules and dashboard, against Prometheus itself."""

import contextlib
import http.client
import json
import re
import subprocess
from urllib.parse import urlencode

import yaml

from tests.support.http import WebDaemon
from tests.support.mail import message
from tests.support.network import free_port, is_listening, wait_until
from tests.support.shared import PROJECT, program
from tests.support.smtp import send

ALERTS = PROJECT / "packaging/monitoring/alerts.yaml"
DASHBOARD = json.loads((PROJECT / "packaging/monitoring/dashboard.json").read_text())
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
# For each alert: a series, its values each minute when all is well, and its values in trouble.
TROUBLES = {
    "MailguardDown": ('up{job="mailguard"}', "1+0x40", "0+0x40"),
    "MailguardWorkersMissing": ("mailguard_workers_alive", "2+0x40", "1+0x40"),
    "MailguardDefersMail": ('mailguard_messages_total{status="deferred"}', "0+0x34 1+0x5", "0+1x40"),
    "MailguardScoringFaults": ("mailguard_scoring_faults_total", "0+0x34 1+0x5", "0+1x40"),
    "MailguardStoreUnreachable": ("mailguard_store_reachable", "1+0x40", "0+0x40"),
    "MailguardRecordsLost": ("mailguard_records_lost_total", "3+0x40", "0+0x34 1+0x5"),
    "MailguardReloadFailed": ("mailguard_reload_failed", "0+0x40", "1+0x40"),
    "MailguardCheckFailing": ("mailguard_check_failing", "0+0x40", "1+0x40"),
    "MailguardDnsFailing": ("mailguard_dns_failures_total", "0+1x40", "0+3x40"),
    "MailguardDnsListDown": ("mailguard_dns_list_up", "1+0x40", "0+0x40"),
}


def promtool(*arguments):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def scenario(troubled):
    series = {"mailguard_workers": "2+0x40", "mailguard_dns_queries_total": "0+10x40"}
    series |= {name: bad if alert == troubled else good for alert, (name, good, bad) in TROUBLES.items()}
    firing = [{"labels": f'{{alertname="{troubled}"}}', "value": 1}] if troubled else []
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "40m", "exp_samples": firing}],
    }


def test_each_alert_fires_on_its_own_trouble_alone(tmp_path):
    promtool("check", "rules", "--lint-fatal", ALERTS)
    tests = [scenario(None), *(scenario(rule["alert"]) for rule in RULES)]
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": tests}))
    promtool("test", "rules", tmp_path / "tests.yaml")


@contextlib.contextmanager
def prometheus(folder, target):
    """Gives a function that runs a query."""
    port = free_port()
    job = {"job_name": "mailguard", "static_configs": [{"targets": [f"127.0.0.1:{target}"]}]}
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    command = [program("prometheus"), "--config.file=prometheus.yaml", "--storage.tsdb.path=series"]

    def query(expression):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, 10)) as connection:
            connection.request("GET", f"/api/v1/query?{urlencode({'query': expression})}")
            answer = connection.getresponse()
            if answer.status == 503:  # It is still starting.
                return []
            assert answer.status == 200, answer.read()
            return json.load(answer)["data"]["result"]

    with subprocess.Popen([*command, f"--web.listen-address=127.0.0.1:{port}"], cwd=folder) as process:
        try:
            wait_until(lambda: is_listening(port), "Prometheus")
            yield query
        finally:
            process.kill()


def test_every_query_finds_data_from_a_real_daemon(tmp_path):
    web = WebDaemon(tmp_path, config={"checks": {"client_lists": ["bl.example"]}})
    # Prometheus goes first, as it waits five seconds before its first scrape.
    with prometheus(tmp_path, web.http) as query, web:
        wait_until(lambda: query("mailguard_build_info"), "the first scrape")
        assert send(web.port, message()).startswith("250")
        wait_until(lambda: query("rate(mailguard_messages_total[1m]) > 0"), "the message to be counted")
        for target in (target for panel in DASHBOARD["panels"] for target in panel["targets"]):
            rows = query(target["expr"].replace("$instance", ".*").replace("$__rate_interval", "1m"))
            assert rows, target
            for row in rows:
                assert row["value"][1] != "NaN", target
                assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= set(row["metric"]), target
        hosts = DASHBOARD["templating"]["list"][1]["query"]
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", hosts).groups()
        assert [row["metric"][label] for row in query(metric)] == [f"127.0.0.1:{web.http}"]
        for rule in RULES:
            for selector in re.findall(r"(?:mailguard_\w+|\bup)(?:{.*?})?", rule["expr"]):
                assert query(selector), rule
