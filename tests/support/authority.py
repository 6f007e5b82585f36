"""A private certificate authority as most are made: by `openssl req -x509`, with no key usage."""

import subprocess

from tests.support.shared import program


def issue(folder, name):
    """Writes ca.pem, and server.pem with the key and certificate for a name such as DNS:mx.example.test."""
    (folder / "extensions").write_text(f"subjectAltName = {name}\n")
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for arguments in (
        f"req -x509 {key} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"req {key} -subj /CN=server -keyout server.key -out request",
        "x509 -req -in request -CA ca.pem -CAkey ca.key -extfile extensions -out server.crt",
    ):
        subprocess.run([program("openssl"), *arguments.split()], cwd=folder, check=True, capture_output=True)
    (folder / "server.pem").write_text(
        "".join((folder / f"server.{part}").read_text() for part in ("key", "crt"))
    )
