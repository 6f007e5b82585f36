"""Prints the signing tables of docs/reference/figures.md. Run it as root, after `make speed` has run once."""

import argparse
import base64
import contextlib
import functools
import random
import re
import socket
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from benchmarks import rspamd
from benchmarks.meter import cpu_so_far, family, in_turns, peak_megabytes, row
from benchmarks.peers import free_port
from benchmarks.servers import server
from benchmarks.streams import add_corpora_option, unpack
from benchmarks.traffic import percentile_99
from mailguard.authentication.signing.keyring import Keyring
from mailguard.authentication.signing.signer import Signer
from mailguard.config import Config
from mailguard.message.headers.edits import HeaderEdits
from mailguard.message.headers.header import Header
from mailguard.message.lines import in_whole_lines, split_preamble
from tests.support.daemon import Daemon
from tests.support.dns import EmptyServer
from tests.support.milter import MilterClient
from tests.support.shared import program
from tests.support.site_keys import give_keys
from tests.support.verifiers import passed_by_opendkim, seals, signed_by

DOMAIN, LOGIN = "example.org", "ann@example.org"
STREAMS = (
    "spamassassin",
    "driverdev",
    "nvdimm",
    "usrp",
    "turkish",
    "enron-farmer",
    "enron-kaminski",
    "notices",
)
RUNS, SMALL_MESSAGES, BATCH = 5, 200, 200
HEAD = f"From: Ann <{LOGIN}>\r\nTo: bob@example.net\r\nSubject: Plans\r\nDate: 1 Dec 2026 10:00 +0000\r\n"


def message(body: bytes) -> bytes:
    return f"{HEAD}Message-ID: <{random.getrandbits(64)}@{DOMAIN}>\r\n\r\n".encode() + body


def submit(port: int, raw: bytes) -> int:
    """As Postfix would for a login, on a connection of its own. Returns the number of signatures."""
    with MilterClient(port) as client:
        client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.tell(b"C", b"laptop.example\0" + b"4\0\x19" + b"198.51.100.7\0")
        client.tell(b"D", b"Ei\0" + b"4F2A1\0")
        client.begin(raw, LOGIN, ["bob@example.net"], LOGIN)
        answers = [client.tell(b"E")]
        while answers[-1][0] in (b"i", b"h", b"m"):
            answers.append(client.read())
        client.tell(b"Q")
    if not (signatures := sum(b"DKIM-Signature" in data for _, data in answers)):
        raise RuntimeError(f"port {port} did not sign: {answers}")
    return signatures


@contextlib.contextmanager
def signers(folder: Path) -> Iterator[dict[str, tuple[int, int]]]:
    """Each one's milter port and process. All have the same RSA key, and the peers do nothing but sign."""
    with contextlib.ExitStack() as stack:
        resolver, ours, theirs = stack.enter_context(EmptyServer()).address, free_port(), free_port()
        give_keys(folder / "state", DOMAIN)
        keys = Keyring(Config(folder / "state")).in_use(DOMAIN)
        [rsa] = [key.private for key in keys if key.key_type == "rsa"]
        settings = {
            "server": {"milter": f"127.0.0.1:{ours}"},
            "dns": {"servers": [resolver]},
            "signing": {"domains": [DOMAIN]},
        }
        daemon = stack.enter_context(Daemon(folder, smtp=False, config=settings))
        (folder / "key").write_bytes(
            pem := rsa.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        )
        (folder / "conf").write_text(
            f"Socket inet:{theirs}@127.0.0.1\nBackground no\nMode s\nDomain {DOMAIN}\nSelector rsa\n"
            f"KeyFile {folder}/key\nRequireSafeKeys no\nCanonicalization relaxed/relaxed\n"
        )
        opendkim = stack.enter_context(server(theirs, program("opendkim"), "-x", folder / "conf"))
        running = {
            "mailguard, RSA and Ed25519": (ours, daemon.process.pid),
            "OpenDKIM, RSA": (theirs, opendkim.pid),
        }
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=rspamd.ROOT / "tmp")))
        [ed25519] = [key.private for key in keys if key.key_type != "rsa"]
        (home / "rsa.key").write_bytes(pem)
        pair = ed25519.private_bytes_raw() + ed25519.public_key().public_bytes_raw()
        (home / "ed25519.key").write_bytes(base64.b64encode(pair))
        for label, kinds in {"RSA": ["rsa"], "RSA and Ed25519": ["rsa", "ed25519"]}.items():
            selectors = ", ".join(
                f'{{ selector = "{kind}"; path = "/tmp/{home.name}/{kind}.key"; }}' for kind in kinds
            )
            overrides = {
                "dkim.conf": "enabled = true;",
                "dkim_signing.conf": f'domain {{ "{DOMAIN}" {{ selectors = [{selectors}]; }} }}',
                "settings.conf": 'sign { authenticated = yes; apply { symbols_enabled = ["DKIM_SIGNED"]; '
                'flags = ["skip_process"]; } }',
            }
            peer = stack.enter_context(rspamd.Rspamd(resolver, overrides))
            running[f"rspamd, {label}"] = peer.milter_port, peer.pid
        yield running


def speed(folder: Path) -> None:
    text = b"The plans for next week are attached, and I hope that they suit you all.\r\n" * 55
    large = message(base64.encodebytes(random.Random(0).randbytes(7_300_000)).replace(b"\n", b"\r\n"))

    def costs(port: int, pid: int) -> list[float]:
        figures = []
        for batch in ([message(text) for _ in range(SMALL_MESSAGES)], [large] * 2):
            before = cpu_so_far([pid])
            for raw in batch:
                submit(port, raw)
            time.sleep(0.5)  # For what is recorded after the reply.
            figures.append((cpu_so_far([pid]) - before) / len(batch))
        return figures

    with signers(folder) as running:
        peaks = {}
        for name, (port, pid) in running.items():
            if submit(port, message(text)) != 1 + ("Ed25519" in name):
                raise RuntimeError(f"{name}: a signature is missing")
            peaks[name] = sum(map(peak_megabytes, family(pid)))
        results = in_turns(RUNS, *[functools.partial(costs, *place) for place in running.values()])
        row("Signer", "4 kB messages for each CPU second", "CPU for 10 MB", "Growth of peak memory")
        for (name, (_, pid)), (small, big) in zip(running.items(), results, strict=True):
            growth = sum(map(peak_megabytes, family(pid))) - peaks[name]
            row(name, f"{1 / small:.0f}", f"{big * 1000:.0f} ms", f"{growth:.0f} MB")
        port, delays = next(iter(running.values()))[0], []
        with ThreadPoolExecutor(1) as pool:
            last = [pool.submit(submit, port, large) for _ in range(10)][-1]
            while not last.done():
                started = time.perf_counter()
                submit(port, message(text))
                delays.append(time.perf_counter() - started)
        print(f"Beside 10 MB mail, 99% of small messages take under {percentile_99(delays) * 1000:.0f} ms.")


def as_ours(path: Path) -> bytes:
    """With our From, and without the signatures and seals of others, whose keys are not at hand."""
    raw = in_whole_lines(split_preamble(path.read_bytes())[1])
    end = Header(raw).end
    kept = re.sub(rb"(?im)^(from|dkim-signature|arc-[\w-]+)[ \t]*:.*\n([ \t].*\n)*", b"", raw[:end])
    return f"From: {LOGIN}\r\n".encode() + kept + raw[end:]


def verify(folder: Path, archives: Path, name: str) -> None:
    records = give_keys(folder / "state", DOMAIN)
    keys = sorted(Keyring(Config(folder / "state")).in_use(DOMAIN), key=lambda key: key.key_type != "rsa")
    dkim, arc = Signer(tuple(keys)), Signer((keys[0],), "mx.example.org; spf=pass")
    paths, counts = [path for _, path in unpack(archives, name, folder)], Counter()
    for start in range(0, len(paths), BATCH):
        batch = []
        for path in paths[start : start + BATCH]:
            edits = HeaderEdits(Header(as_ours(path)))
            if not (signed := dkim.signed(edits)).signatures:
                continue
            batch.append(b"".join(signed.apply()))
            with contextlib.suppress(AssertionError):
                counts["dkimpy"] += signed_by(batch[-1], records) == [DOMAIN] * 2
            counts["seals"] += seals(b"".join(arc.signed(edits).apply()), records) == ("pass", 1)
        counts["signed"] += len(batch)
        counts["opendkim"] += sum(passed_by_opendkim(folder, records, batch))
    row(name, str(len(paths)), *[str(counts[key]) for key in ("signed", "opendkim", "dkimpy", "seals")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed", *STREAMS], help="`speed`, or streams to verify")
    add_corpora_option(parser)
    options = parser.parse_args()
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            speed(Path(folder)) if part == "speed" else verify(Path(folder), options.corpora, part)


if __name__ == "__main__":
    main()
