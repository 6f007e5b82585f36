import shutil

import pytest

from mailguard.store import publish
from mailguard.store.snapshot import MANIFEST, read_manifest, snapshot_dir
from mailguard.store.store import open_store
from tests.support.mail import sample
from tests.support.site import Site


@pytest.mark.parametrize("fault", ["missing", "damaged"])
def test_the_sites_lessons_judge_mail_while_the_users_are_written(tmp_path, monkeypatch, fault):
    site = Site(tmp_path, filter={"min_lessons": 5}, store={"agreement": False}).trained(6)
    site.teach(("ham", sample("ham", 70)), user="ann@example.test")
    scores, layers = site.scores(), read_manifest(folder := snapshot_dir(site.state)).layers.keys()
    if fault == "missing":
        shutil.rmtree(folder)
    else:
        (folder / MANIFEST).write_text("rubbish")
    engine = Site(tmp_path, filter={"min_lessons": 5}).engine
    assert any(engine.lessons_needed())
    assert engine.awaits_snapshot()
    site.engine, meanwhile, write = engine, [], publish.write_packed
    monkeypatch.setattr(publish, "_FEW_LAYERS", 0)
    monkeypatch.setattr(
        publish, "write_packed", lambda *args: meanwhile.append(site.scores()) or write(*args)
    )
    with open_store(site.config) as store:
        publish.publish(store, site.state)
    assert meanwhile == [scores]
    assert read_manifest(folder).layers.keys() == layers
    assert not engine.awaits_snapshot()
