"""DNS servers on loopback. Each is a context manager with an `address` to give to a Resolver.

    zone = {"example.org": ['TXT "v=spf1 -all"', "A 192.0.2.1"], "key.example.org": txt(long_text)}
    with Rbldnsd({"bl.example": ("ip4set", ["127.0.0.2"])}) as lists, DnsServer(zone, lists) as server:
        with Forwarder(server, delay=0.2) as slow:
            Resolver([slow.address])

None of them can ask anything beyond loopback.
"""

import contextlib
import heapq
import itertools
import select
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import dns.exception
import dns.message
import dns.query
import dns.rdatatype

from tests.support.network import free_port, wait_until
from tests.support.shared import program

_UNBOUND = """
server:
  interface: 127.0.0.1@{port}
  outgoing-interface: 127.0.0.1
  do-ip6: no
  do-not-query-localhost: no
  so-reuseport: no
  so-rcvbuf: 4m
  username: ""
  chroot: ""
  directory: "{folder}"
  pidfile: ""
  use-syslog: no
  module-config: "iterator"
  qname-minimisation: no
  unblock-lan-zones: yes
{served}
auth-zone:
  name: "."
  zonefile: "{folder}/root.zone"
  for-downstream: no
  for-upstream: yes
  fallback-enabled: no
"""
_STUB = 'stub-zone:\n  name: "{zone}"\n  stub-addr: 127.0.0.1@{port}\n'
# Unbound answers for these itself unless it is told not to.
_RESERVED_ZONES = [
    "test",
    "invalid",
    "2.0.192.in-addr.arpa",
    "100.51.198.in-addr.arpa",
    "113.0.203.in-addr.arpa",
    "8.b.d.0.1.0.0.2.ip6.arpa",
]


def txt(text):
    """A TXT record of any length, in a zone file's form."""
    text = text.encode() if isinstance(text, str) else text
    strings = [text[at : at + 255] for at in range(0, len(text) or 1, 255)]
    return "TXT " + " ".join('"' + "".join(f"\\{byte:03}" for byte in string) + '"' for string in strings)


def _free_port():
    """Free for UDP as well as TCP."""
    while True:
        port = free_port()
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", port))
            return port


class _Process:
    def __enter__(self):
        self.port = _free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._folder = tempfile.TemporaryDirectory()
        self.folder = Path(self._folder.name)
        self.folder.chmod(0o755)
        log = self.folder / "log"
        with log.open("w") as output:
            self.process = subprocess.Popen(self._prepare(), stdout=output, stderr=output)
        try:
            wait_until(lambda: self.process.poll() is not None or self._answers(), log.read_text)
            assert self.process.poll() is None, log.read_text()
        except BaseException:
            self.__exit__()
            raise
        return self

    def _answers(self):
        with contextlib.suppress(OSError, dns.exception.Timeout):
            return dns.query.udp(dns.message.make_query(".", "SOA"), "127.0.0.1", 0.05, self.port) is not None

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
        self._folder.cleanup()


class DnsServer(_Process):
    """Unbound, with a root zone of its own: a name that is not in `records` does not exist.

    `records` maps a name to a record or a list of them, as in a zone file: "MX 10 mx.example.org.", or with a
    TTL, "60 A 192.0.2.1". The zones of the Rbldnsd `lists` are asked there. Names in and below `failing` get
    REFUSED, and those in and below `silent` get no answer.
    """

    def __init__(self, records=None, lists=None, *, failing=(), silent=(), ttl=300):
        self.unbound = program("unbound")
        self.records, self.lists, self.ttl = records or {}, lists, ttl
        self.local_zones = (
            dict.fromkeys(_RESERVED_ZONES, "nodefault")
            | dict.fromkeys(failing, "always_refuse")
            | dict.fromkeys(silent, "deny")
        )

    def _prepare(self):
        lines = [f"$TTL {self.ttl}", f". SOA ns. admin.ns. 1 3600 600 86400 {self.ttl}", ". NS ns."]
        lines.append("ns. A 127.0.0.1")
        for name, records in self.records.items():
            for record in [records] if isinstance(records, str) else records:
                lines.append(f"{name.removesuffix('.')}. {record}")
        (self.folder / "root.zone").write_text("\n".join(lines) + "\n")
        served = "\n".join(f'  local-zone: "{zone}." {kind}' for zone, kind in self.local_zones.items())
        config = _UNBOUND.format(port=self.port, folder=self.folder, served=served)
        for zone in self.lists.zones if self.lists else ():
            config += _STUB.format(zone=zone, port=self.lists.port)
        (self.folder / "unbound.conf").write_text(config)
        return [self.unbound, "-d", "-c", self.folder / "unbound.conf"]


class Rbldnsd(_Process):
    """`zones` maps a zone to a dataset, or a list of them: a type (ip4set, ip6trie, dnset) and its lines."""

    def __init__(self, zones):
        self.rbldnsd = program("rbldnsd")
        self.zones = zones

    def _prepare(self):
        arguments = []
        for zone, datasets in self.zones.items():
            for kind, lines in [datasets] if isinstance(datasets, tuple) else datasets:
                file = self.folder / f"{len(arguments)}.data"
                head = [f"$SOA 300 ns.{zone} admin.{zone} 1 3600 600 86400 300", ":127.0.0.2:Listed"]
                file.write_text("\n".join([*head, *lines]) + "\n")
                file.chmod(0o644)
                arguments.append(f"{zone}:{kind}:{file.name}")
        return [self.rbldnsd, "-n", "-b", f"127.0.0.1/{self.port}", "-w", self.folder, *arguments]


class ScriptedServer:
    """Sends the packets that `replies(query)` lists, `delay` seconds after the query came. UDP only.

    `queries` holds each name and type that was asked.
    """

    def __init__(self, replies, delay=0):
        self.replies, self.delay = replies, delay
        self._received = []

    @property
    def queries(self):
        questions = [dns.message.from_wire(packet).question[0] for packet in list(self._received)]
        return [(asked.name.to_text(True), dns.rdatatype.to_text(asked.rdtype)) for asked in questions]

    def __enter__(self):
        self.port = _free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        self._socket.bind(("127.0.0.1", self.port))
        self._stop = threading.Event()
        self._threads = []
        self._spawn(self._serve)
        return self

    def _spawn(self, work, *arguments):
        self._threads.append(threading.Thread(target=work, args=arguments, daemon=True))
        self._threads[-1].start()

    def _serve(self):
        due, order = [], itertools.count()
        while not self._stop.is_set():
            pause = min(0.02, max(0, due[0][0] - time.monotonic())) if due else 0.02
            if select.select([self._socket], [], [], pause)[0]:
                packet, client = self._socket.recvfrom(4096)
                self._received.append(packet)
                when = time.monotonic() + self.delay
                for reply in self.replies(packet):
                    heapq.heappush(due, (when, next(order), reply, client))
            while due and due[0][0] <= time.monotonic():
                self._socket.sendto(*heapq.heappop(due)[2:])

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()
        self._socket.close()


class SilentServer(ScriptedServer):
    def __init__(self):
        super().__init__(lambda query: [])


class EmptyServer(ScriptedServer):
    """No name exists. It sends each query back with the flags of such an answer."""

    def __init__(self):
        super().__init__(lambda query: [query[:2] + b"\x81\x83" + query[4:]])


class Forwarder(ScriptedServer):
    """Passes queries to `upstream`, over UDP or TCP as they came. `upstream` and `delay` may be changed."""

    def __init__(self, upstream, delay=0):
        super().__init__(self._forward, delay)
        self.upstream = upstream

    def __enter__(self):
        super().__enter__()
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self._spawn(self._accept)
        return self

    def _forward(self, query):
        with socket.socket(type=socket.SOCK_DGRAM) as sock, contextlib.suppress(OSError):
            sock.settimeout(0.25)
            sock.connect(("127.0.0.1", self.upstream.port))
            sock.send(query)
            return [sock.recv(4096)]
        return []

    def _accept(self):
        with self._listener:
            while not self._stop.is_set():
                if select.select([self._listener], [], [], 0.02)[0]:
                    self._spawn(self._forward_over_tcp, self._listener.accept()[0])

    def _forward_over_tcp(self, client):
        with client, contextlib.suppress(OSError):
            client.settimeout(5)
            query = _framed(client)
            with socket.create_connection(("127.0.0.1", self.upstream.port), 5) as upstream:
                upstream.sendall(query)
                reply = _framed(upstream)
            time.sleep(self.delay)
            client.sendall(reply)


def _framed(sock):
    with sock.makefile("rb") as stream:
        length = stream.read(2)
        return length + stream.read(int.from_bytes(length))
