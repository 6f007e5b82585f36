"""Work on a large message pauses between its steps, but only while the worker has other clients to serve."""

import threading
import time
from collections.abc import Sized

PAUSE_SECONDS = 0.001
_clients: Sized = ()


def pace_for(clients: Sized) -> None:
    """Called once in a worker, with the collection in which it keeps its clients."""
    global _clients
    _clients = clients


def has_other_clients() -> bool:
    return len(_clients) > 1


def give_way() -> None:
    """Call between steps on a large message, which the daemon reads in a thread beside its other mail.

    The main thread lets go of the interpreter a hundred times a message, and would wait out a step each time.
    """
    if has_other_clients() and threading.current_thread() is not threading.main_thread():
        time.sleep(PAUSE_SECONDS)
