"""Other filters, each a private instance with an empty store, on loopback and without network tests.

Each has its packaged constants, except that it needs only one lesson of each class before it gives a score.
"""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.traffic import http_ask

NO_OPINION = 0.5
_SEARCH_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin"


class Peer(contextlib.ExitStack):
    """Use it in a `with` block, whose end stops its processes and removes its store."""

    programs: tuple[str, ...]

    @classmethod
    def missing(cls) -> list[str]:
        return [name for name in cls.programs if not shutil.which(name, path=_SEARCH_PATH)]

    def __enter__(self) -> "Peer":
        # In memory where possible, so that no peer is held back by syncing to disk.
        parent = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="peer-", dir=parent)))
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def start(self) -> None:
        """Whatever must happen before the first message."""

    def score(self, raw: bytes) -> float:
        raise NotImplementedError

    def learn(self, raw: bytes, is_spam: bool) -> None:
        raise NotImplementedError

    def spawn(self, *command: object, **options: object) -> subprocess.Popen[bytes]:
        process = self.enter_context(subprocess.Popen(list(map(str, command)), **options))
        self.callback(process.terminate)
        return process


class Bogofilter(Peer):
    programs = ("bogofilter-bdb",)

    def start(self) -> None:
        self._has_wordlist = False

    def command(self, *options: str) -> list[str]:
        return ["bogofilter-bdb", "--no-config-file", "--bogofilter-dir", str(self.home), *options]

    def score(self, raw: bytes) -> float:
        return float(self._run(raw, "-TT")) if self._has_wordlist else NO_OPINION

    def learn(self, raw: bytes, is_spam: bool) -> None:
        self._run(raw, "-s" if is_spam else "-n")

    def score_files(self, paths: Sequence[Path]) -> list[float]:
        """In one process. Each file is one message."""
        lines = self._run(_listing(paths), "-b", "-TT").splitlines()
        if len(lines) != len(paths):
            raise RuntimeError(f"bogofilter gave {len(lines)} scores for {len(paths)} files")
        return [float(line.split()[-1]) for line in lines]

    def learn_files(self, paths: Sequence[Path], is_spam: bool) -> None:
        self._run(_listing(paths), "-b", "-s" if is_spam else "-n")

    def _run(self, stdin: bytes, *options: str) -> bytes:
        done = subprocess.run(self.command(*options), input=stdin, capture_output=True)
        # 0, 1 and 2 are verdicts.
        if done.returncode not in (0, 1, 2):
            raise RuntimeError(f"bogofilter failed: {done.stderr.decode()}")
        self._has_wordlist = True
        return done.stdout


class SpamProbe(Peer):
    """It learns by its recommended train- commands, which skip a message that it is already sure of."""

    programs = ("spamprobe",)

    def start(self) -> None:
        self._run("create-db", b"")

    def score(self, raw: bytes) -> float:
        answer = self._run("score", raw).split()
        return float(answer[1]) if answer else NO_OPINION

    def learn(self, raw: bytes, is_spam: bool) -> None:
        self._run("train-spam" if is_spam else "train-good", raw)

    def _run(self, action: str, raw: bytes) -> bytes:
        command = ["spamprobe", "-M", "-d", str(self.home), action]
        return subprocess.run(command, input=raw, stdout=subprocess.PIPE, check=True).stdout


class SpamAssassinBayes(Peer):
    """Through its Perl library, since its commands round the Bayes probability to four places."""

    programs = ("perl", "sa-learn")

    def start(self) -> None:
        script = Path(__file__).with_name("spamassassin_bayes.pl")
        self._perl = self.spawn("perl", script, self.home, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def score(self, raw: bytes) -> float:
        return float(self._ask("score", raw).strip() or NO_OPINION)

    def learn(self, raw: bytes, is_spam: bool) -> None:
        self._ask("spam" if is_spam else "ham", raw)

    def _ask(self, action: str, raw: bytes) -> bytes:
        self._perl.stdin.write(f"{action} {len(raw)}\n".encode() + raw)
        self._perl.stdin.flush()
        if not (answer := self._perl.stdout.readline()):
            raise RuntimeError("SpamAssassin stopped")
        return answer


class RspamdBayes(Peer):
    """With Redis, and no module but the classifier. `port` is its HTTP controller's."""

    programs = ("rspamd", "redis-server")
    _REPORT_PROBABILITY = """
        local function report(task)
          local found = task:get_mempool():get_variable("bayes_prob", "double")
          if found then task:insert_result("PROBABILITY", 1, ("%.17g"):format(found)) end
        end
        rspamd_config:register_symbol{name = "PROBABILITY", type = "postfilter", score = 0, callback = report}
    """

    def start(self) -> None:
        self.port, redis_port = free_port(), free_port()
        # It insists on a name server, so it gets a socket of ours that never answers.
        silent = self.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        silent.bind(("127.0.0.1", 0))
        home = self.home
        (home / "report.lua").write_text(self._REPORT_PROBABILITY)
        (home / "rspamd.conf").write_text(f"""
            lua = "{home}/report.lua";
            logging {{ type = file; level = error; filename = "{home}/rspamd.log"; }}
            options {{
              filters = "";
              pidfile = "{home}/rspamd.pid"; tempdir = "{home}"; hs_cache_dir = "{home}";
              dns {{ nameserver = ["127.0.0.1:{silent.getsockname()[1]}"]; }}
            }}
            actions {{ reject = 15; }}
            redis {{ servers = "127.0.0.1:{redis_port}"; timeout = 30s; }}
            worker "controller" {{
              count = 1; bind_socket = "127.0.0.1:{self.port}"; secure_ip = "127.0.0.1";
            }}
            classifier "bayes" {{
              backend = "redis"; new_schema = true; min_learns = 1; min_tokens = 11;
              tokenizer {{ name = "osb"; }}
              cache {{ backend = "redis"; }}
              statfile {{ symbol = "BAYES_SPAM"; spam = true; }}
              statfile {{ symbol = "BAYES_HAM"; spam = false; }}
            }}
        """)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        redis = ("--bind", "127.0.0.1", "--port", redis_port, "--dir", home, "--save", "")
        wait_for_port(redis_port, self.spawn("redis-server", *redis, **quiet))
        # --insecure lets it stay the calling user where that is root, as in CI.
        rspamd = ("--no-fork", "--insecure", "--config", home / "rspamd.conf", f"--var=DBDIR={home}")
        wait_for_port(self.port, self.spawn("rspamd", *rspamd, **quiet))

    def score(self, raw: bytes) -> float:
        symbol = json.loads(http_ask(self.port, "/checkv2", raw)).get("symbols", {}).get("PROBABILITY")
        return float(symbol["options"][0]) if symbol else NO_OPINION

    def learn(self, raw: bytes, is_spam: bool) -> None:
        """It declines a message that is too short or that it knows. That is part of its behaviour."""
        http_ask(self.port, "/learnspam" if is_spam else "/learnham", raw)


PEERS: dict[str, type[Peer]] = {
    "bogofilter": Bogofilter,
    "SpamAssassin": SpamAssassinBayes,
    "SpamProbe": SpamProbe,
    "rspamd": RspamdBayes,
}


def replay(peer: Peer, stream: Iterable[tuple[bool, Path]]) -> list[float]:
    """Score each message, then teach it."""
    scores = []
    for is_spam, path in stream:
        raw = path.read_bytes()
        scores.append(peer.score(raw))
        peer.learn(raw, is_spam)
    return scores


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for_port(port: int, server: subprocess.Popen[bytes], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)
    raise RuntimeError(f"{server.args[0]} did not start")


def _listing(paths: Sequence[Path]) -> bytes:
    return b"".join(bytes(path) + b"\n" for path in paths)
