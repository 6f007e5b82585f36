"""Times the sender checks on signed mail, beside rspamd's, and with a slow DNS."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import peers, traffic
from benchmarks.meter import MAILGUARD, cost_of, cpu_so_far, peak_megabytes, row
from benchmarks.rspamd import Rspamd
from benchmarks.signed_mail import CLIENT_LIST, DOMAIN_LIST, Arrival, SignedMail
from benchmarks.streams import Stream, by_label, halves
from mailguard.config import load_config
from mailguard.records.history.database import Query, open_history
from tests.support.daemon import Daemon
from tests.support.dns import DnsServer, Forwarder, Rbldnsd

MESSAGES, WARM_UP, TURN = 3000, 20, 125
SLOW_DNS_SECONDS, MANY_CLIENTS = 0.2, 200

# What each filter calls a finding, and the least share of the mail that both must find it in.
_FINDINGS = {
    "SPF passes": (("spf", "pass"), "R_SPF_ALLOW", 0.95),
    "DKIM passes": (("dkim", "pass"), "R_DKIM_ALLOW", 0.95),
    "DMARC passes": (("dmarc", "pass"), "DMARC_POLICY_ALLOW", 0.95),
    "Listed clients": (("client-list", "listed"), "LISTED_CLIENT", 0.01),
    "Listed domains": (("domain-list", "listed"), "LISTED_DOMAIN", 0.01),
}


class CountingForwarder(Forwarder):
    count = 0

    def _forward(self, query: bytes) -> list[bytes]:
        self.count += 1
        return super()._forward(query)


# rspamd's own SPF, DKIM and DMARC modules, and our two lists in place of its packaged ones.
_RSPAMD_CHECKS = {
    **dict.fromkeys(["spf.conf", "dkim.conf", "dmarc.conf"], ""),
    "rbl.conf": f"""rbls {{
        clients {{ symbol = "LISTED_CLIENT"; rbl = "{CLIENT_LIST}"; checks = ["from"]; }}
        domains {{
          symbol = "LISTED_DOMAIN"; rbl = "{DOMAIN_LIST}"; checks = ["urls", "dkim"]; no_ip = true;
        }}
    }}""",
}


class Filter:
    """A running mailguard with one worker, an empty cache, and a resolver that counts its queries."""

    def __init__(self, daemon: Daemon, port: int, dns: CountingForwarder) -> None:
        self.daemon, self.port, self.dns = daemon, port, dns

    def ask(self, arrival: Arrival) -> bool:
        """Whether there were queries meanwhile."""
        before = self.dns.count
        traffic.spamd_check(self.port, arrival.raw)
        return self.dns.count > before

    def findings(self) -> Counter[tuple[str, str]]:
        """How many messages had each result, by the history. The daemon must have stopped."""
        with open_history(load_config(self.daemon.config_file)) as history:
            entries = history.search(Query(limit=MESSAGES))
        return Counter(
            found for entry in entries for found in {(its.check, its.outcome) for its in entry.checks}
        )


def send(ask: Callable[[Arrival], object], arrivals: Iterable[Arrival], clients: int) -> list:
    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(ask, arrivals))


class Senders:
    def __init__(self, stream: Stream, scratch: Path) -> None:
        earlier, later = halves(stream)
        self.lessons, self.scratch, self.state = earlier[-MESSAGES:], scratch, scratch / "senders-state"
        self.mail = SignedMail(later[:MESSAGES])
        self.warm_up, self.arrivals = self.mail.arrivals[:WARM_UP], self.mail.arrivals[WARM_UP:]
        self.monsters = self._monsters()

    def run(self) -> None:
        lessons = by_label(self.lessons, self.scratch / "senders-lessons")
        cost_of([*MAILGUARD, "train", "--state-dir", self.state, *lessons])
        with Rbldnsd(self.mail.lists) as lists, DnsServer(self.mail.records, lists) as self.unbound:
            self.beside_rspamd()
            self.slow_dns("the same mail", self.arrivals)
            firsts = {arrival.domain: arrival for arrival in reversed(self.arrivals)}
            self.slow_dns(f"{len(firsts):,} messages, each from a new domain", list(firsts.values()))
            self.hostile_mail()

    @contextlib.contextmanager
    def mailguard(self, delay: float = 0) -> Iterator[Filter]:
        port = peers.free_port()
        with CountingForwarder(self.unbound) as dns:
            config = {
                "state_dir": str(self.state),
                "server": {"trusted_networks": ["127.0.0.1"]},
                "dns": {"servers": [dns.address]},
                "checks": {"client_lists": [CLIENT_LIST], "domain_lists": [DOMAIN_LIST]},
            }
            for history in self.state.glob("history.sqlite*"):
                history.unlink()
            options = {"config": config, "state_dir": self.state, "smtp": False}
            with Daemon(self.scratch / "senders", "--spamd", f"127.0.0.1:{port}", **options) as daemon:
                ours = Filter(daemon, port, dns)
                send(ours.ask, self.warm_up, 1)
                dns.delay = delay
                yield ours

    def beside_rspamd(self) -> None:
        """They take turns, so that a slow spell of the machine falls on both."""
        count, ours_cpu, theirs_cpu = Counter(), Counter(), Counter()
        needed_queries = []
        with (
            CountingForwarder(self.unbound) as dns,
            Rspamd(dns.address, _RSPAMD_CHECKS) as rspamd,
            self.mailguard() as ours,
        ):

            def ask_rspamd(arrival: Arrival) -> list[str]:
                return rspamd.symbols(
                    arrival.raw, {"IP": arrival.client, "Helo": arrival.helo, "From": arrival.sender}
                )

            symbols = send(ask_rspamd, self.warm_up, 1)
            for turn, at in enumerate(range(0, len(self.arrivals), TURN)):
                some, clients = self.arrivals[at : at + TURN], (1, traffic.CONNECTIONS)[turn % 2]
                before = cpu_so_far([ours.daemon.process.pid]), cpu_so_far([rspamd.pid])
                asked = send(ours.ask, some, clients)
                symbols += send(ask_rspamd, some, clients)
                # The history is written a moment after the answer.
                time.sleep(0.5)
                ours_cpu[clients] += cpu_so_far([ours.daemon.process.pid]) - before[0]
                theirs_cpu[clients] += cpu_so_far([rspamd.pid]) - before[1]
                count[clients] += len(some)
                needed_queries += asked if clients == 1 else []
        for clients, sent in count.items():
            rate, their_rate = sent / ours_cpu[clients], sent / theirs_cpu[clients]
            work = f"Signed mail, {clients} at a time, messages per CPU second"
            row(work, f"{rate:,.0f}", f"rspamd {their_rate:,.0f}", f"{rate / their_rate:.2f}")
        self._compare_findings(ours.findings(), Counter(name for own in symbols for name in own))
        total = len(self.mail.arrivals)
        row(
            "DNS queries for a message",
            f"{ours.dns.count / total:.1f}",
            f"rspamd {dns.count / total:.1f}",
            "",
        )
        row("Messages that need a new query", f"{sum(needed_queries) / len(needed_queries):.0%}", "", "")

    def _compare_findings(self, ours: Counter[tuple[str, str]], theirs: Counter[str]) -> None:
        """A filter that skipped the work would look fast."""
        total = len(self.mail.arrivals)
        for title, (result, symbol, least) in _FINDINGS.items():
            row(f"{title}, of {total:,}", f"{ours[result]:,}", f"rspamd {theirs[symbol]:,}", "")
            if min(ours[result], theirs[symbol]) < least * total:
                raise RuntimeError(f"{title}: too few for a fair comparison")
        if "verdict=ham" not in self._log():
            raise RuntimeError("mailguard did not judge by words")

    def _log(self) -> str:
        return (self.scratch / "senders" / "daemon.log").read_text()

    def slow_dns(self, title: str, arrivals: Sequence[Arrival]) -> None:
        rates, memory = [], 0.0
        for delay in (0, SLOW_DNS_SECONDS):
            with self.mailguard(delay) as ours:
                started = time.perf_counter()
                send(ours.ask, arrivals, MANY_CLIENTS)
                rates.append(len(arrivals) / (time.perf_counter() - started))
                memory = max(memory, *map(peak_megabytes, ours.daemon.children()))
            if ours.findings()["dmarc", "pass"] < 0.95 * len(arrivals):
                raise RuntimeError("mail was answered without waiting for the DNS")
        prompt, slow = rates
        work = f"{MANY_CLIENTS} clients, DNS {1000 * SLOW_DNS_SECONDS:.0f} ms late, {title}"
        row(f"{work}: messages a second", f"{slow:,.0f}", f"prompt DNS {prompt:,.0f}", f"{slow / prompt:.2f}")
        row("The same: a worker's peak memory", f"{memory:.0f} MB", "", "")

    def _monsters(self) -> dict[str, Arrival]:
        head = b"From: a@many.example\r\nSubject: many\r\n\r\n"
        signature = self.mail.arrival(head, "many.example").raw.partition(b"DKIM-")[2].removesuffix(head)
        signatures = (b"DKIM-" + signature.replace(b"many.", b"signer%d." % n) for n in range(999))
        links = (b"https://link%d.example/\r\n" % n for n in range(10_000))
        return {
            "1,000 signatures": self.mail.arrival(b"".join(signatures) + head, "many.example"),
            "10,000 links": self.mail.arrival(head + b"".join(links), "many.example"),
        }

    def hostile_mail(self) -> None:
        for title, arrival in self.monsters.items():
            with self.mailguard(SLOW_DNS_SECONDS) as ours:
                before, started = ours.dns.count, time.perf_counter()
                ours.ask(arrival)
                cost = f"{ours.dns.count - before} queries, {time.perf_counter() - started:.2f} s"
            row(f"A message with {title}, with that late DNS", cost, "", "")
