"""A mirror of the model hub, or a proxy, whose certificate comes from a private authority."""

import os
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.support.authority import issue
from tests.support.command import mailguard


def test_ordinary_private_authority_is_trusted(tmp_path):
    asked = []

    class EmptyHub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(404)

        do_GET = do_HEAD

    issue(tmp_path, "IP:127.0.0.1")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem")
    with HTTPServer(("127.0.0.1", 0), EmptyHub) as hub:
        hub.socket = context.wrap_socket(hub.socket, server_side=True)
        threading.Thread(target=hub.serve_forever, args=(0.05,), daemon=True).start()
        env = {
            "HF_ENDPOINT": f"https://127.0.0.1:{hub.server_port}",
            "SSL_CERT_FILE": str(tmp_path / "ca.pem"),
        }
        done = mailguard("semantic", "fetch", tmp_path / "model", succeed=False, env=os.environ | env)
        hub.shutdown()
    assert asked and b"cannot download" in done.stderr, done.stderr
