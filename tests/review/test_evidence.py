import io
import os
import shutil
import signal
import subprocess
import tarfile
import time
from pathlib import Path

import pyrage
import pytest

from gate.core.errors import InputError
from gate.store import evidence
from gate.store.folder import copy_without_text
from tests.review.runs import WORST, rulings
from tests.support.data import PRIVATE_TEXT
from tests.support.models import error, worse

KEY = Path("key.txt")


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sealed(key, *members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, facts in members:
            member = tarfile.TarInfo(name)
            for fact, value in facts.items():
                setattr(member, fact, value)
            archive.addfile(member, io.BytesIO(bytes(member.size)))
    Path("made.age").write_bytes(pyrage.encrypt(packed.getvalue(), evidence.recipients([key])))
    return "made.age"


def test_the_whole_run_comes_back_with_no_link_lock_or_older_evidence(red, key, private):
    (red / "closer-look").mkdir()
    (red / "closer-look/labels.jsonl").write_text("{}\n")
    expected = files(red)
    (red / ".lock").touch()
    (red / "link").symlink_to(KEY.resolve())
    evidence.write(red, [key])
    file = evidence.write(red, [key])
    assert not any(text.encode() in file.read_bytes() for text in PRIVATE_TEXT)
    with evidence.opened(file, KEY) as folder:
        assert files(folder) == expected
        assert folder.name == "new"
        assert private()[0].stat().st_mode & 0o777 == 0o700
    assert private() == []


@pytest.mark.skipif(not (shutil.which("age") and shutil.which("ssh-keygen")), reason="age or ssh-keygen is not on PATH")
def test_ssh_keys_work_and_so_does_the_age_command(red, key, cli):
    for name, phrase in (("ssh", ""), ("locked", "a phrase")):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-a", "1", "-N", phrase, "-f", name], check=True)
    file = evidence.write(red, [key, Path("ssh.pub").read_text(), Path("locked.pub").read_text()])
    assert cli("diff", file, "--identity", "ssh", "--json").json["changed"] == 11
    assert "| tar xz" in cli("diff", file, "--identity", "locked").err
    plain = subprocess.run(["age", "-d", "-i", KEY, file], capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(plain)) as archive:
        assert archive.extractfile("new/labels.jsonl").read() == (red / "labels.jsonl").read_bytes()


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (str(pyrage.x25519.Identity.generate()).lower(), "holds a private key"),
        ("-----BEGIN OPENSSH PRIVATE KEY-----\nplaceholder", "holds a private key"),
        ("age1placeholder", "key 2 is not a usable public key"),
        ("ssh-dss placeholder", "key 2 is not a usable public key"),
    ],
    ids=range(4),
)
def test_a_wrong_key_is_refused_and_never_shown(key, given, said):
    with pytest.raises(InputError, match=said) as refused:
        evidence.recipients([key, given])
    assert given[-11:] not in str(refused.value)


def test_commands_open_evidence_and_leave_no_plain_copy_unless_asked(red, key, cli, private, models):
    Path("reports").mkdir()
    evidence.write(red, [key]).rename("reports/evidence.age")
    expected, opened = cli("diff", red, "--json").json, ("reports", "--identity", KEY)
    for run in (red, "old"):
        shutil.rmtree(run)
    assert cli("diff", *opened, "--json").json == expected
    assert cli("correct", *opened, WORST, "--label", "refuse", "--reason", "It declines").status == 0
    judge = ("--judge-model", "j", "--base-url", models.url, "--json")
    assert (cli("calibrate", *opened, *judge).json["rows"], len(rulings())) == (1, 1)
    assert not any(b"REPLY-TEXT" in content for content in files(Path()).values())
    judged = cli("rejudge", *opened, *judge, "--no-html")
    assert (judged.suite["judged"], "unencrypted" in judged.err, private()) == (36, True, [])
    assert cli("diff", *opened, "--keep", "plain").status == 0
    assert "REPLY-TEXT" in Path("plain/responses.jsonl").read_text()
    assert "is in use" in cli("diff", *opened, "--keep", "plain").err


def test_each_way_of_failing_to_open_names_its_cause(red, key, cli, private):
    file = evidence.write(red, [key])
    Path("other.txt").write_text(str(pyrage.x25519.Identity.generate()))
    Path("public.txt").write_text(key)
    Path("cut.age").write_bytes(file.read_bytes()[:-20])
    Path("zip.age").write_bytes(b"PK\x03\x04")
    (red / "labels.jsonl").write_text("[]\n")
    Path("good.age").write_bytes(file.read_bytes())
    secret = KEY.read_text().split()[-1]
    for arguments, said in {
        ("good.age",): "--identity FILE",
        ("good.age", "--identity", "other.txt"): "not encrypted to the key in other.txt",
        ("good.age", "--identity", "public.txt"): "no usable private key",
        ("good.age", "--identity", secret): "not the key itself",
        ("cut.age", "--identity", KEY): "damaged or cut short",
        ("zip.age", "--identity", KEY): "unzip",
        ("old", "--keep", "copy"): "is not one",
        (evidence.write(red, [key]), "--identity", KEY): "new/evidence.age/labels.jsonl, line 1",
    }.items():
        done = cli("diff", *arguments)
        assert done.status == 2
        assert said in done.text
        assert secret not in done.text
    assert private() == []


@pytest.mark.parametrize(
    ("members", "said"),
    [
        ([("../outside", {})], "not a path inside"),
        ([("/run/outside", {})], "not a path inside"),
        ([("run\\..\\outside", {})], "not a path inside"),
        ([("a/" * 9 + "deep", {})], "not a path inside"),
        ([("run/link", {"type": tarfile.SYMTYPE, "linkname": ".."})], "is a link"),
        ([("run/twice", {})] * 2, "readable run"),
        ([("run/x", {"pax_headers": {"comment": "x" * 2**21}})], "readable run"),
        ([("run/a", {"size": 3 * 2**20}), ("run/b", {"size": 3 * 2**20})], "more than the maximum"),
        ([(f"run/{n}", {}) for n in range(6)], "more than the maximum"),
        ([("run/notes.txt", {})], "exactly one run"),
    ],
)
def test_an_odd_archive_is_refused(key, private, monkeypatch, members, said):
    monkeypatch.setattr(evidence, "MAX_UNPACKED_BYTES", 5 * 2**20)
    monkeypatch.setattr(evidence, "MAX_FILES", 5)
    with pytest.raises(InputError, match=said), evidence.opened(Path(sealed(key, *members)), KEY):
        pass
    assert private() == []


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", ["SIGHUP", "SIGKILL"])
def test_no_plain_copy_outlasts_a_signal_and_the_next_start(red, key, private, name):
    file = evidence.write(red, [key])
    # Ignored under nohup, where the command rightly leaves it so.
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    ready, opened = os.pipe()
    if (child := os.fork()) == 0:
        try:
            with evidence.opened(file, KEY):
                os.write(opened, b".")
                time.sleep(60)
        finally:
            os._exit(0)
    signal.signal(signal.SIGHUP, inherited)
    os.close(opened)
    with os.fdopen(ready, "rb") as pipe:
        pipe.read(1)
    with evidence.opened(red, None):
        in_use = private()
    os.kill(child, getattr(signal, name))
    os.waitpid(child, 0)
    assert len(in_use) == 1
    assert private() == (in_use if name == "SIGKILL" else [])
    with evidence.opened(red, None):
        assert private() == []


def test_a_real_check_leaves_evidence_that_a_copy_without_text_falls_back_on(save_baseline, check, cli, key, models):
    save_baseline(limit=6)
    models.behave = worse
    folder = check("--evidence", key, limit=6).folder
    copy_without_text(folder, Path("shard"))
    expected = cli("diff", folder, "--json").json
    assert "REPLY-TEXT" in expected["changes"][0]["reply"]
    assert cli("diff", "shard", "--identity", KEY, "--json").json == expected
    assert cli("diff", "shard", "--json").json["changes"][0]["reply"] is None
    assert "nothing to judge" in cli("rejudge", "shard", "--judge-model", "j", "--base-url", models.url).text


@pytest.mark.parametrize("fault", ["the endpoint", "the disk"])
def test_a_run_that_stops_halfway_leaves_evidence(flags, cli, key, models, fault):
    def fail(request):
        if fault == "the disk":
            next(Path("results").glob("*/run.jsonl")).with_name("summary.md").mkdir(exist_ok=True)
        return error(402) if fault == "the endpoint" and len(models.asked) > 2 else None

    models.on_target = fail
    assert cli("run", *flags, "--limit", 1, "--evidence", key).status == 3
    with evidence.opened(*Path("results").glob("*/evidence.age"), KEY) as folder:
        assert "REPLY-TEXT" in (folder / "responses.jsonl").read_text()
