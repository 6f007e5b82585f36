import http.client
import threading

from waitress.server import create_server
from waitress.task import ThreadedTaskDispatcher

from mailguard.console.web.limits import serve_apart


def test_health_is_answered_while_every_thread_is_busy_with_a_page():
    busy, done = threading.Event(), threading.Event()

    def application(environ, start_response):
        if environ["PATH_INFO"] != "/healthz":
            busy.set()
            done.wait(30)
        start_response("200 OK", [("Content-Length", "0")])
        return []

    server = create_server(application, host="127.0.0.1", port=0, threads=1)
    (apart := ThreadedTaskDispatcher()).set_thread_count(1)
    serve_apart(server, {"/healthz": apart})
    threading.Thread(target=server.run, daemon=True).start()
    page, probe = (http.client.HTTPConnection("127.0.0.1", server.effective_port, 10) for _ in range(2))
    page.request("GET", "/history")
    assert busy.wait(10)
    probe.request("GET", "/healthz")
    assert probe.getresponse().status == 200
    done.set()
    assert page.getresponse().status == 200
    page.close()
    probe.close()
    server.trigger.pull_trigger(server.close)
