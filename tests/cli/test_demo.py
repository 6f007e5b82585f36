import os
import re

from mailguard.cli.demo.material import write_own_mail, write_sample
from tests.support.command import mailguard
from tests.support.dns import SilentServer
from tests.support.mail import write_samples


def demo(tmp_path, *options, **expectation):
    """Runs with a broken config on the machine, and checks that nothing is left behind."""
    (scratch := tmp_path / "scratch").mkdir()
    (config := tmp_path / "broken.yaml").write_text("not: valid")
    environment = os.environ | {"TMPDIR": str(scratch), "MAILGUARD_CONFIG": str(config)}
    done = mailguard("demo", *options, cwd=scratch, env=environment, **expectation)
    assert list(scratch.iterdir()) == []
    return (done.stdout + done.stderr).decode()


def test_sample_is_delivered_tagged_and_rejected_with_reasons(tmp_path, monkeypatch):
    with SilentServer() as machines_resolver:
        monkeypatch.setenv("MAILGUARD_DNS_SERVERS", machines_resolver.address)
        output = demo(tmp_path)
    assert not machines_resolver.queries
    assert re.search(r"DELIVERED +Signed by the bank.*\n.*untrained.*\n.*dmarc=pass.*dkim=pass", output)
    assert re.search(r"TAGGED .*forger.*\n.*rule=dmarc.*\n.*spf=fail", output)
    assert re.search(
        r"TAGGED .*thief.*\n.*rule=deception.*\n.*Deception: false-link\n +A link shows bank", output
    )
    assert "written for this project" in output
    assert re.search(r"DELIVERED .*\n +X-Mailguard: ham; .*\n.*ham clues: \S", output)
    assert re.search(r"TAGGED .*\n +X-Mailguard: spam; .*\n +spam clues: \S", output)
    assert re.search(r"REJECTED .*\n +550 5\.7\.1 .*\n +spam clues: \S", output)
    assert "Of 3 ham: 3 delivered." in output


def test_own_mail(tmp_path):
    spam, ham = (write_samples(tmp_path / label, label, range(36)) for label in ("spam", "ham"))
    output = demo(tmp_path, "--spam", spam, "--ham", ham)
    assert "Learned 33 spam and 33 ham" in output
    assert "Of 3 ham: 3 delivered." in output
    assert len(re.findall(r"(?:TAGGED|REJECTED) .*\(really spam\)", output)) == 3
    assert len(list(spam.iterdir())) == 36


def test_too_little_mail_is_refused_with_the_number_needed(tmp_path):
    spam, ham = (write_samples(tmp_path / label, label, range(5)) for label in ("spam", "ham"))
    assert "needs 25" in demo(tmp_path, "--spam", spam, "--ham", ham, succeed=False)


def test_what_is_sent_was_not_learned(tmp_path):
    twice = [str(write_samples(tmp_path / "mine", "ham", range(30)))] * 2
    sample, own = tmp_path / "sample", tmp_path / "own"
    for folder, unseen in {
        sample: write_sample(sample),
        own: write_own_mail(own, {"ham": twice}, print),
    }.items():
        learned = {file.read_bytes() for file in folder.glob("*am/*")}
        assert learned and unseen
        assert not learned & {path.read_bytes() for _, path in unseen}
