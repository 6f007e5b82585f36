"""A process that accepts connections and hands each to its front end."""

import asyncio
import contextlib
import functools
import gc
import logging
import signal
import sys
import time
from multiprocessing.connection import Connection

import uvloop

from mailguard.config.filter import OBSERVING
from mailguard.core.addresses import parse_ip
from mailguard.core.codes import until_trained
from mailguard.core.pacing import pace_for
from mailguard.core.part_states import note_part, publish_parts
from mailguard.filter.gateway import Gateway, Setup
from mailguard.server.daemon.child import end_within
from mailguard.server.daemon.listeners import Listener
from mailguard.server.daemon.logs import use_log_format
from mailguard.server.daemon.worker_stats import WorkerStats
from mailguard.server.frontends.client import Client
from mailguard.server.frontends.proxy_header import BadHeaderError, read_client

log = logging.getLogger(__name__)

_ACCEPT_DELAY_SECONDS = 0.002
_WARNING_INTERVAL_SECONDS = 10
_REUSED_BYTES = 16 * 1024 * 1024
# Most connections come from a few mail servers.
_peer_ip = functools.lru_cache(256)(parse_ip)


def run_worker(
    number: int, setup: Setup, listeners: list[Listener], worker_stats: WorkerStats, control: Connection
) -> None:
    """`control` brings a new config on reload, and closes when it is time to stop."""
    # While a thread judges a large message, the loop waits this long each time that it wants to run.
    sys.setswitchinterval(0.0005)
    # Once glibc has freed a block this large, it reuses the memory of smaller ones (mallopt(3), on the
    # dynamic threshold). Otherwise each copy of a large message gets new pages from the kernel.
    bytes(_REUSED_BYTES)
    uvloop.run(_Worker(number, setup, listeners, worker_stats, control).run())


def _turn_away(client: Client, last_words: bytes) -> None:
    with client.socket, contextlib.suppress(OSError):
        client.socket.send(last_words)


class _Worker:
    def __init__(
        self,
        number: int,
        setup: Setup,
        listeners: list[Listener],
        worker_stats: WorkerStats,
        control: Connection,
    ) -> None:
        self._number = number
        self._listeners = listeners
        self._worker_stats = worker_stats
        self._control = control
        self._gateway = Gateway(setup, worker_stats.counters[number])
        self._clients: dict[asyncio.Task[None], Client] = {}
        pace_for(self._clients)
        self._stop = asyncio.Event()
        self._quiet_until = 0.0

    async def run(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._loop.add_signal_handler(signal.SIGTERM, self._stop.set)
        self._loop.add_reader(self._control.fileno(), self._read_control)
        for listener in self._listeners:
            self._watch(listener)
        if self._number == 0:
            self._log_if_passive()
        gc.freeze()
        self._heartbeat()
        with contextlib.suppress(OSError):
            self._control.send_bytes(b"ready")
        await self._stop.wait()
        await self._drain()

    def _heartbeat(self) -> None:
        self._worker_stats.heartbeat(self._number)
        # Counted here, as a query can fail after its message is done. The resolver is made at its first use.
        if resolver := vars(self._gateway.engine.site).get("resolver"):
            self._worker_stats.counters[self._number].count_dns(resolver)
        publish_parts(self._gateway.config.state_dir)
        self._loop.call_later(1, self._heartbeat)

    def _log_if_passive(self) -> None:
        if self._gateway.config.filter.observes:
            log.info(OBSERVING)
        spam, ham = self._gateway.engine.lessons_needed()
        if self._gateway.engine.awaits_snapshot():
            log.info("mail is not judged by its words until the snapshot has been made from the store")
        elif spam or ham:
            log.info("mail %s", until_trained(spam, ham, self._gateway.config.filter.has_starter))

    def _read_control(self) -> None:
        try:
            config = self._control.recv()
        except (EOFError, OSError):
            self._loop.remove_reader(self._control.fileno())
            self._stop.set()
            return
        try:
            self._gateway.reload(config)
            use_log_format(config)
        except Exception as error:
            log.error("worker %d keeps its old settings: %s", self._number, error)
            self._worker_stats.reload_failed = True
            note_part("reload", str(error) or repr(error))
        with contextlib.suppress(OSError):
            self._control.send_bytes(b"reloaded")

    async def _drain(self) -> None:
        end_within(self._gateway.config.limits.drain_seconds)
        for listener in self._listeners:
            self._loop.remove_reader(listener.socket.fileno())
            listener.socket.close()
        for client in self._clients.values():
            client.stopping = True
            if client.on_stop:
                client.on_stop()
        if self._clients:
            _, late = await asyncio.wait(self._clients, timeout=self._gateway.config.limits.drain_seconds)
            if late:
                log.warning("cutting off %d clients, which keep their unacknowledged mail", len(late))
        self._gateway.close()

    def _watch(self, listener: Listener) -> None:
        if not self._stop.is_set():
            self._loop.add_reader(listener.socket.fileno(), self._on_connection, listener)

    def _on_connection(self, listener: Listener) -> None:
        # Mail servers keep their connections, so the first worker to wake must not take them all.
        counts = self._worker_stats.connections()
        if min(counts) + 1 + min(counts) // 4 <= counts[self._number] < 64:
            self._loop.remove_reader(listener.socket.fileno())
            self._loop.call_later(_ACCEPT_DELAY_SECONDS, self._accept_late, listener)
        else:
            self._accept(listener)

    def _accept_late(self, listener: Listener) -> None:
        if not self._stop.is_set():
            self._watch(listener)
            self._accept(listener)

    def _accept(self, listener: Listener) -> None:
        try:
            sock, peer = listener.socket.accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError as error:
            self._warn_throttled(f"cannot accept a connection: {error.strerror}")
            self._loop.remove_reader(listener.socket.fileno())
            self._loop.call_later(0.5, self._watch, listener)
            return
        sock.setblocking(False)
        ip = None if listener.endpoint.path else _peer_ip(peer[0])
        client = Client(sock, ip, listener.endpoint.is_local)
        config = self._gateway.config
        if sum(self._worker_stats.connections()) >= config.limits.connections:
            self._warn_throttled("turning clients away: limits.connections is reached")
            _turn_away(client, listener.protocol.busy)
            return
        if ip and config.server.proxies.has(listener.protocol.setting, ip):
            self._worker_stats.count(self._number, None, +1)
            serving = self._serve_proxied(listener, client)
        elif self._admit(listener, client):
            serving = self._serve(listener, client)
        else:
            return
        task = self._loop.create_task(serving)
        self._clients[task] = client
        task.add_done_callback(self._clients.pop)

    def _admit(self, listener: Listener, client: Client) -> bool:
        """Count the client, or else turn it away."""
        config, protocol = self._gateway.config, listener.protocol
        if client.ip and not client.is_trusted(config.server):
            if not protocol.admits_untrusted:
                # A proxy's health checks name nobody.
                if not client.is_unnamed:
                    self._warn_throttled(
                        f"{protocol.name} client {client.ip} is not in server.trusted_networks"
                    )
                _turn_away(client, protocol.untrusted)
                return False
            if self._worker_stats.connections_from(client.ip) >= config.limits.connections_per_client:
                self._warn_throttled(f"{client.ip} has reached limits.connections_per_client")
                _turn_away(client, protocol.busy)
                return False
        self._worker_stats.count(self._number, client.ip, +1)
        return True

    async def _serve_proxied(self, listener: Listener, client: Client) -> None:
        try:
            client.name_by_proxy(await read_client(client.socket))
        except (BadHeaderError, EOFError, OSError) as error:
            if isinstance(error, BadHeaderError):
                self._warn_throttled(f"{client.ip} is in server.proxies, but sent no valid PROXY header")
            client.socket.close()
            return
        finally:
            self._worker_stats.count(self._number, None, -1)
        if self._admit(listener, client):
            await self._serve(listener, client)

    async def _serve(self, listener: Listener, client: Client) -> None:
        try:
            assert listener.protocol.serve
            await listener.protocol.serve(self._gateway, client)
        except OSError:
            pass
        except Exception:
            log.exception("fault while serving a %s client", listener.protocol.name)
        finally:
            self._worker_stats.count(self._number, client.ip, -1)

    def _warn_throttled(self, text: str) -> None:
        """Log what a flood of connections would otherwise repeat without end."""
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _WARNING_INTERVAL_SECONDS
            log.warning(text)
