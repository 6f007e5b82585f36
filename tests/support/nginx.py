"""Real nginx on loopback, as a TLS proxy."""

import contextlib
import subprocess

import trustme

from tests.support.network import is_listening, wait_until
from tests.support.shared import program


@contextlib.contextmanager
def tls_proxy(folder, port, upstream, path="/"):
    """Set up as the guide says, with a certificate that nobody trusts."""
    folder.mkdir()
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid;
        events {{}}
        http {{
            access_log off; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
            server {{
                listen 127.0.0.1:{port} ssl; ssl_certificate tls.pem; ssl_certificate_key tls.pem;
                location {path} {{
                    proxy_pass {upstream}{path.rstrip("/") and path};
                    proxy_set_header Host $http_host;
                    client_max_body_size 60m;
                }}
            }}
        }}
    """)
    with subprocess.Popen([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            wait_until(lambda: is_listening(port), "nginx")
            yield
        finally:
            nginx.terminate()
