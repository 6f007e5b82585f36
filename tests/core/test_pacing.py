from concurrent.futures import ThreadPoolExecutor

from mailguard.core import pacing


def test_a_thread_pauses_only_while_another_client_is_connected(monkeypatch):
    pauses, clients = [], ["with a large message"]
    monkeypatch.setattr(pacing.time, "sleep", pauses.append)
    monkeypatch.setattr(pacing, "_clients", ())
    pacing.pace_for(clients)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(pacing.give_way).result()
        assert not pauses
        clients.append("with a small one")
        pacing.give_way()
        assert not pauses, "the event loop must never sleep"
        thread.submit(pacing.give_way).result()
    assert pauses == [pacing.PAUSE_SECONDS]
