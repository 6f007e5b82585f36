"""A limit on the time that a request takes to arrive. The HTTP server by itself limits only silence."""

import time

from waitress.channel import HTTPChannel

_LEAST_BYTES_A_SECOND = 16 * 1024


class TimedChannel(HTTPChannel):
    """A request gets the server's `channel_timeout`, and more in proportion to its size."""

    _deadline = 0.0

    def received(self, data: bytes) -> bool:
        if self.request is None:
            self._deadline = time.monotonic() + self.adj.channel_timeout
        self._deadline += len(data) / _LEAST_BYTES_A_SECOND
        if time.monotonic() > self._deadline:
            self.will_close = True
        return super().received(data)
