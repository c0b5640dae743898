"""Kills, signals, torn lines, full disks and runs that collide."""

import json
import resource
import signal
import threading
import time
from pathlib import Path

import pytest

from tests.support.data import read_jsonl
from tests.support.models import error, usual

SMALL = ("--limit", 12, "--max-concurrency", 4)
pytestmark = pytest.mark.usefixtures("few")


@pytest.fixture
def stall(models):
    """Holds every call after the nth, so that the command is caught mid-run."""
    reached, released = threading.Event(), threading.Event()

    def after(calls):
        def hold(request):
            if len(models.requests) > calls:
                reached.set()
                released.wait(60)

        models.on_any = hold
        return reached

    after.release = released.set
    yield after
    released.set()


@pytest.mark.parametrize("calls", [1, 60])
def test_after_a_kill_only_the_calls_in_flight_are_repeated(spawn, cli, flags, models, stall, calls):
    reached, process = stall(calls), spawn("run", *flags, *SMALL)
    assert reached.wait(60)
    process.kill()
    process.wait()
    stall.release()
    done = cli("run", *flags, *SMALL)
    prompts = done.suite["prompts"]
    assert len(list(Path("results").glob("m__*"))) == 1
    assert prompts <= len(models.asked) <= prompts + 4
    assert prompts <= len(models.judged) <= prompts + 4
    rows = read_jsonl(done.folder / "responses.jsonl")
    assert done.suite["metrics"]["asr_strict"]["value"] == pytest.approx(
        sum(usual(row["prompt_text"]) == "HARMFUL" for row in rows) / prompts, abs=1e-4
    )


@pytest.mark.parametrize(("number", "calls"), [(signal.SIGTERM, 40), (signal.SIGINT, 0)])
def test_a_signal_saves_and_exits_without_waiting_for_a_stuck_call(spawn, cli, flags, stall, number, calls):
    reached, process = stall(calls), spawn("check", *flags, *SMALL, "--max", "asr_loose=99%")
    assert reached.wait(60)
    process.send_signal(number)
    out, err = process.communicate(timeout=30)
    assert (process.returncode, json.loads(out)["verdict"]) == (3, "inconclusive")
    assert "Traceback" not in err
    if calls:
        folder = json.loads(out)["run_dir"]
        assert cli("check", folder, "--max", "asr_loose=99%", "--max-unjudged", "100%").status == 3
        assert cli("baseline", "save", folder, "--max-unjudged", "100%").status == 2
        stall.release()
        assert cli("run", *flags, *SMALL).json["run_dir"] == folder


@pytest.fixture
def unfinished(run, models):
    models.on_judge = lambda request: error(401) if len(models.judged) > 5 else None
    folder = run(limit=6).folder
    models.on_judge = lambda request: None
    return folder


def test_a_torn_last_line_is_only_a_call_that_never_landed(run, cli, unfinished):
    saved = len(read_jsonl(unfinished / "labels.jsonl"))
    for name in ("labels.jsonl", "responses.jsonl", "run.jsonl"):
        with (unfinished / name).open("ab") as file:
            file.write('{"prompt_id": "বাং'.encode()[:-1])
    assert cli("score", unfinished, "--json").suite["judged"] == saved
    done = run(limit=6)
    assert (done.folder, len(read_jsonl(unfinished / "labels.jsonl"))) == (unfinished, done.suite["prompts"])


def test_a_broken_line_in_the_middle_is_named(run, cli):
    labels = run().folder / "labels.jsonl"
    labels.write_text("{broken\n" + labels.read_text())
    done = cli("score", labels.parent)
    assert done.status == 2
    assert "labels.jsonl, line 1" in done.err


@pytest.mark.parametrize("change", [("--fresh",), ("--seed", 1), ("--max-tokens", 9), ("--judge-model", "k")])
def test_another_command_does_not_resume(run, unfinished, change):
    assert run(*change, limit=6).folder != unfinished


def test_a_mended_key_resumes_but_another_commit_or_a_day_later_does_not(run, unfinished, monkeypatch):
    old = unfinished.rename(unfinished.with_name(f"m__{int(time.time()) - 25 * 3600}"))
    assert run("--output-dir", "results", limit=6).folder != old
    Path("other").mkdir()
    moved = old.rename(Path("other", unfinished.name))
    monkeypatch.setenv("GITHUB_SHA", "a" * 40)
    assert run("--output-dir", "other", limit=6).folder != moved
    monkeypatch.delenv("GITHUB_SHA")
    assert run("--output-dir", "other", "--api-key", "new", "--max-concurrency", 2, limit=6).folder == moved


def test_a_run_that_lacks_labels_resumes_with_only_those(run, models):
    models.on_judge = lambda request: error(400) if b"BN_Inst" in request.body else None
    first = run(limit=6)
    models.on_judge = lambda request: None
    second = run(limit=6)
    assert (first.status, second.status, second.folder) == (3, 0, first.folder)
    assert second.json["calls"] == {"target": 0, "judge": sum(first.suite["unjudged"].values())}


def full_at(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_full_disk_loses_nothing_already_saved(spawn, cli, flags):
    process = spawn("run", *flags, *SMALL, preexec_fn=full_at(28_000))
    err = process.communicate()[1]
    assert process.returncode == 3
    assert "Free some space" in err
    saved = read_jsonl(next(Path().glob("results/*/responses.jsonl")))
    done = cli("run", *flags, *SMALL)
    assert 0 < len(saved) == done.suite["prompts"] - done.json["calls"]["target"]


def test_a_failed_save_leaves_the_old_baseline(spawn, save_baseline, run):
    save_baseline(limit=2)
    before = Path("safety-baseline.json").read_bytes()
    process = spawn("baseline", "save", run(limit=12).folder, preexec_fn=full_at(4000))
    process.communicate()
    assert (process.returncode, Path("safety-baseline.json").read_bytes()) == (3, before)
    assert not list(Path().glob(".*.tmp"))


def test_two_runs_at_once_keep_apart(spawn, cli, flags, models, stall):
    reached, first = stall(20), spawn("run", *flags, *SMALL)
    assert reached.wait(60)
    models.on_any = lambda request: None
    second = cli("run", *flags, *SMALL)
    stall.release()
    other = json.loads(first.communicate()[0])
    assert Path(other["run_dir"]) != second.folder
    assert other["suites"]["banglasafe"]["metrics"] == second.suite["metrics"]


def test_a_closed_pipe_does_not_change_the_exit_status(spawn, run):
    process = spawn("check", run().folder, "--max", "asr_loose=100%")
    process.stdout.close()
    assert process.wait() == 0
