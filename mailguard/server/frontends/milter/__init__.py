"""The milter: Sendmail's filter protocol, which Postfix speaks too."""

import logging
import math
import socket
import time

from mailguard.filter.gateway import Gateway
from mailguard.server.frontends.client import Client
from mailguard.server.frontends.milter import wire
from mailguard.server.frontends.milter.session import Session
from mailguard.server.frontends.stream import Stream

log = logging.getLogger(__name__)

_QUICKACK: int | None = getattr(socket, "TCP_QUICKACK", None)


async def serve(gateway: Gateway, client: Client) -> None:
    session = Session(gateway)
    with Stream(client) as stream:
        try:
            await _converse(gateway, client, stream, session)
        except wire.ProtocolError as error:
            log.warning("milter client %s: %s", client.ip or "on the Unix socket", error)
            session.reset()
            await stream.refuse(wire.reply(f"451 4.3.0 Milter protocol error: {error}"))
        finally:
            session.reset()


async def _converse(gateway: Gateway, client: Client, stream: Stream, session: Session) -> None:
    packets = wire.Packets()
    # A client that drips bytes gains no time by it: these move only with a whole packet or message.
    last_packet = packet_begun = time.monotonic()
    message_begun = math.inf
    while True:
        limits = gateway.config.limits
        if packets.is_mid_packet or not session.negotiated:
            deadline = packet_begun + limits.idle_seconds
        else:
            # The mail server says nothing to us for as long as its own client takes to send the message.
            deadline = last_packet + limits.idle_seconds + limits.data_seconds
        if (left := min(deadline, message_begun + limits.data_seconds) - time.monotonic()) <= 0:
            raise TimeoutError
        stream.idle = not session.in_transaction
        if not (block := await stream.read(left)):
            return
        if session.negotiated and not packets.is_mid_packet:
            packet_begun = time.monotonic()
        if client.ip and _QUICKACK:
            # After a command that gets no reply, the server's next write waits for our acknowledgement.
            client.socket.setsockopt(socket.IPPROTO_TCP, _QUICKACK, 1)
        for command, data in packets.feed(block):
            if command == wire.QUIT:
                return
            if command == wire.END_OF_MESSAGE:
                answer = await session.finish(data)
            else:
                answer = session.obey(command, data)
            if answer:
                await stream.write(answer, limits.idle_seconds)
            if command == wire.END_OF_MESSAGE and client.stopping:
                # A busy mail server never pauses, and the ports stay closed until we have ended.
                return
            last_packet = packet_begun = time.monotonic()
            if not session.in_transaction:
                message_begun = math.inf
            elif command in (wire.HEADER, wire.BODY):
                message_begun = min(message_begun, last_packet)
