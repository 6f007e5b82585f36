"""A private OpenDKIM milter that signs for example.test. It reads keys from a file, and never from DNS."""

import base64
import subprocess

from tests.support.network import free_port, is_listening, wait_until
from tests.support.shared import program


class OpenDkim:
    """A context manager. As by default, it signs for 127.0.0.1 and for logins, and verifies the rest."""

    def __init__(self, folder):
        self.program, self.folder, self.port = program("opendkim"), folder, free_port()
        self.milter = f"inet:127.0.0.1:{self.port}"

    def __enter__(self):
        key, records, config = (self.folder / name for name in ("key", "records", "opendkim.conf"))
        openssl = program("openssl")
        subprocess.run([openssl, "genrsa", "-out", key, "2048"], check=True, capture_output=True)
        public = subprocess.check_output([openssl, "pkey", "-in", key, "-pubout", "-outform", "DER"])
        records.write_text(f"mail._domainkey.example.test v=DKIM1;p={base64.b64encode(public).decode()}\n")
        settings = {
            "Socket": f"inet:{self.port}@127.0.0.1",
            "Background": "no",
            "Domain": "example.test",
            "Selector": "mail",
            "KeyFile": key,
            "RequireSafeKeys": "no",
            "Canonicalization": "relaxed/simple",
            "TestDNSData": f"file:{records}",
            "AlwaysAddARHeader": "yes",
        }
        config.write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
        self.process = subprocess.Popen([self.program, "-x", config])
        wait_until(lambda: self.process.poll() is not None or is_listening(self.port), "OpenDKIM")
        assert self.process.poll() is None
        return self

    def __exit__(self, *_):
        # It takes seconds to stop when asked.
        self.process.kill()
        self.process.wait()
