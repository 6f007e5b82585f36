"""Prints the table on rules in docs/reference/figures.md. Usage: python -m benchmarks.rules"""

import argparse
import contextlib
import random
import shutil
import string
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import peers, traffic
from benchmarks.meter import cpu_so_far, row
from benchmarks.servers import default_settings, server
from benchmarks.speed import Benchmark, smtp_sink
from benchmarks.streams import add_corpora_option, unpack
from tests.support.daemon import Daemon

RULES, TURN = 200, 250
COMMON_WORDS = [
    "free",
    "money",
    "offer",
    "click",
    "credit",
    "mortgage",
    "guarantee",
    "unsubscribe",
    "winner",
    "loan",
]


def many_rules() -> list[dict[str, object]]:
    """Of every kind. Some match often, and none holds or refuses, which would spare the proxy work."""
    chance = random.Random(0)

    def word() -> str:
        return "".join(chance.choices(string.ascii_lowercase, k=7))

    def phrase() -> str:
        return rf"(?i)\b({word()}|{chance.choice(COMMON_WORDS)} \w+ {chance.choice(COMMON_WORDS)})s?\b"

    kinds = [
        lambda: {"sender": [f"{word()}.example", f"{word()}@example.org"]},
        lambda: {"recipient": f"{word()}@example.test", "size_above": f"{chance.randrange(1, 99)}kB"},
        lambda: {"any": [{"client": f"198.51.{chance.randrange(256)}.0/24"}, {"login": word()}]},
        lambda: {"header": {chance.choice(["X-Mailer", "List-Id", "Reply-To", f"X-{word()}"]): word()}},
        lambda: {"subject": f"(?i){chance.choice(COMMON_WORDS)}", "not": {"sender": f"{word()}.example"}},
        lambda: {"text": phrase()},
        lambda: {"text": phrase(), "score_above": chance.random()},
        lambda: {"link": f"{word()}.example"},
        lambda: {"attachment": f"*.{word()[:3]}"},
        lambda: {"subject": phrase(), "check": {"reputation": "bad"}},
    ]
    deeds = {"action": "spam"}, {"lean": 1}, {"lean": 2}
    return [{"name": f"r{n}", **kinds[n % len(kinds)](), **deeds[n % len(deeds)]} for n in range(RULES)]


def send_all(port: int, wires: list[bytes]) -> None:
    def send(share: int) -> None:
        with contextlib.closing(traffic.SmtpClient(port)) as client:
            for wire in wires[share :: traffic.CONNECTIONS]:
                client.send(wire)

    with ThreadPoolExecutor(traffic.CONNECTIONS) as pool:
        list(pool.map(send, range(traffic.CONNECTIONS)))


def compare(work: str, daemons: list[Daemon], messages: list[bytes]) -> None:
    """They take short turns, so that a slow spell of the machine falls on both."""
    wires = list(map(traffic.on_the_wire, messages))
    for daemon in daemons:
        send_all(daemon.port, wires[:TURN])
    before = [cpu_so_far([daemon.process.pid]) for daemon in daemons]
    for start in range(TURN, len(wires), TURN):
        for daemon in daemons:
            send_all(daemon.port, wires[start : start + TURN])
    plain, ruled = (
        (len(wires) - TURN) / (cpu_so_far([daemon.process.pid]) - used)
        for daemon, used in zip(daemons, before, strict=True)
    )
    row(work, f"{plain:,.0f}", f"{ruled:,.0f}", f"{ruled / plain:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_corpora_option(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, default_settings(), contextlib.ExitStack() as stack:
        scratch, sink, daemons = Path(name), peers.free_port(), []
        benchmark = Benchmark(unpack(options.corpora, "spamassassin", scratch), scratch)
        stack.enter_context(server(sink, *smtp_sink(sink)))
        for folder, config in ("plain", {}), ("ruled", {"rules": many_rules()}):
            shutil.copytree(benchmark.half_state, scratch / folder / "state")
            daemons.append(stack.enter_context(Daemon(scratch / folder, relay=sink, config=config)))
        row("Messages a CPU second", "No rules", f"{RULES} rules", "Ratio")
        print("|---" * 4 + "|")
        compare("One plain message of 6 kB, again and again", daemons, [benchmark.typical()] * 4000)
        compare("The later half of the stream", daemons, benchmark.later)
        if "rule=rule:" not in daemons[1].log:
            raise RuntimeError("no rule decided anything")


if __name__ == "__main__":
    main()
