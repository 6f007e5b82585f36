"""Waiting that a heavily loaded machine does not exhaust."""

from functools import partial

from tests.support import network

SECONDS = 180
wait_until = partial(network.wait_until, seconds=SECONDS)
