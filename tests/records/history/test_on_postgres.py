import random

from tests.support.http import WebDaemon
from tests.support.mail import message, sample
from tests.support.network import wait_until
from tests.support.postgres import Postgres
from tests.support.site import Site


def test_searching_teaching_expiry_and_erasure_speak_postgresql_too(tmp_path):
    with Postgres() as postgres:
        url = postgres.new_url()
        site = Site(tmp_path / "site", url).trained()
        with WebDaemon(tmp_path, config={"store": {"url": url}}, state_dir=site.state) as web:
            ids = [web.take(message("a b c " * 2000, f"=?utf-8?q?=00_50%_{n}?=")) for n in range(3)]
            spam = web.take(sample("spam", 500), recipients=["ann@example.test"])
            assert [one["id"] for one in web.api(f"/verdicts?q=50%25&before={ids[2]}").json] == ids[1::-1]
            assert web.api(f"/verdicts/{spam}/learn?label=ham", "POST").json["new"] == 1
            cookie, _ = web.sign_in()
            assert "taught as ham: 1" in web.request("/", Cookie=cookie).text
            for path in ("/unsure", f"/messages/{spam}", "/history?q=%00&before=%00"):
                assert web.request(path, Cookie=cookie).status == 200
            web.run("forget", "--user", "ann@example.test", "--all")
            assert web.api(f"/verdicts/{spam}").status == 404
            ids += [web.take(message(random.Random(n).randbytes(4000).hex("\n", 30))) for n in range(24)]
            web.reload({"store": {"url": url}, "history": {"max_bytes": 100_000}})
            wait_until(lambda: web.api(f"/verdicts/{ids[0]}").status == 404)
            assert web.api(f"/verdicts/{ids[-1]}").status == 200
