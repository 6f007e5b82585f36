"""Debian 13's rspamd with its stock rules and Hyperscan, without Bayes or network tests."""

import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

from benchmarks import traffic
from benchmarks.peers import free_port
from tests.support.network import wait_until

ROOT = Path("/var/cache/mailguard-ci/rspamd-3.12")
"""`make speed` unpacks it there, and it runs by chroot. What Hyperscan compiles stays for the next run."""

_NETWORK_MODULES = (
    "arc asn bimi dcc dkim dmarc fuzzy_check hfilter mx_check rbl rspamd_update spf url_redirector whitelist"
)
_READY = ("received hyperscan cache loaded", "full hyperscan database of")
_COMPILING_SECONDS = 180


class Rspamd(contextlib.ExitStack):
    """One worker takes HTTP on `port`. Another takes the milter protocol, and scans by itself."""

    def __init__(self, resolver: str, overrides: dict[str, str] | None = None) -> None:
        """`overrides` are files for its override.d."""
        super().__init__()
        self.port, self.milter_port = free_port(), free_port()
        self._overrides = {
            **{f"{module}.conf": "enabled = false;" for module in _NETWORK_MODULES.split()},
            "phishing.conf": "openphish_enabled = false; phishtank_enabled = false;",
            "options.inc": f'dns {{ nameserver = ["{resolver}"]; }} hs_cache_dir = "/var/lib/rspamd";',
            "worker-normal.inc": f'count = 1; bind_socket = "127.0.0.1:{self.port}";',
            "worker-proxy.inc": f'bind_socket = "127.0.0.1:{self.milter_port}";'
            'upstream "local" { default = yes; self_scan = yes; }',
            "worker-controller.inc": "enabled = false;",
            **(overrides or {}),
        }

    def __enter__(self) -> "Rspamd":
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def _start(self) -> None:
        _furnish_root()
        # No override removes the classifier, which would cut each message into tokens even without Redis.
        (ROOT / "etc/rspamd/statistic.conf").write_text("# No classifier.\n")
        home = Path(self.enter_context(tempfile.TemporaryDirectory(dir=ROOT / "tmp")))
        (home / "override.d").mkdir()
        for name, text in self._overrides.items():
            (home / "override.d" / name).write_text(text)
        folders = [
            f"--var={name}=/tmp/{home.name}" for name in ("LOCAL_CONFDIR", "DBDIR", "RUNDIR", "LOGDIR")
        ]
        (log := home / "rspamd.log").touch()
        with log.open("ab") as output:
            command = ["chroot", ROOT, "/usr/bin/rspamd", "--no-fork", "--insecure", *folders]
            process = self.enter_context(subprocess.Popen(command, stdout=output, stderr=output))
        self.callback(process.terminate)
        self.pid = process.pid

        def has_hyperscan() -> bool:
            """Until then it matches with PCRE, which is slower."""
            if process.poll() is not None:
                raise RuntimeError(f"rspamd stopped: {log.read_text()[-2000:]}")
            return all(sign in log.read_text() for sign in _READY)

        wait_until(has_hyperscan, lambda: log.read_text()[-2000:], _COMPILING_SECONDS)

    def symbols(self, raw: bytes, envelope: dict[str, str] | None = None) -> list[str]:
        """The rules that match."""
        return list(json.loads(traffic.http_ask(self.port, "/checkv2", raw, envelope))["symbols"])

    def pipe(self) -> list[object]:
        """The command that adds its headers to a message."""
        rspamc = ["/usr/bin/rspamc", "--connect", f"127.0.0.1:{self.port}", "--mime"]
        # No other locale is unpacked.
        return ["env", "LC_ALL=C", "chroot", ROOT, *rspamc]


def _furnish_root() -> None:
    """With what installing Debian would have put there."""
    for folder in ("tmp", "dev/shm", "var/lib/rspamd"):
        (ROOT / folder).mkdir(parents=True, exist_ok=True)
    for folder in ("lib", "lib64"):
        with contextlib.suppress(FileExistsError):
            os.symlink(f"usr/{folder}", ROOT / folder)
    (ROOT / "etc/hosts").write_text("127.0.0.1 localhost\n")
    (ROOT / "dev/null").write_bytes(b"")
