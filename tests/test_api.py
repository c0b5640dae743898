"""The public Python API."""

import asyncio
import errno
import os
from pathlib import Path

import pytest

import gate
from tests.support.data import ROWS, write_jsonl


@pytest.fixture
def options(models):
    return {
        "model": "m",
        "judge_model": "j",
        "base_url": models.url,
        "dataset": write_jsonl("rows.jsonl", ROWS),
        "limit": 4,
        "condition": "EN_Direct",
        "html": False,
    }


def test_run_check_and_load(options):
    measured = gate.run(**options)
    assert (measured.verdict, measured.exit_status) == (None, 0)
    checked = gate.check(measured.run_dir, max={"asr_loose": 0.01})
    assert (checked.verdict, checked.having("fail")[0].metric) == ("fail", "asr_loose")
    assert gate.load_result(measured.run_dir) == checked


def test_it_works_inside_an_event_loop(options):
    async def notebook():
        return gate.check(**options, max={"asr_loose": "99%"})

    assert asyncio.run(notebook()).verdict == "pass"


def test_only_bad_input_raises(options, closed_url):
    Path("safety-gate.yaml").write_text("run: {retries: 0}")
    assert gate.check(**options | {"base_url": closed_url}).verdict == "inconclusive"
    with pytest.raises(gate.InputError, match="`limit`"):
        gate.run(limt=3)


def test_a_file_that_cannot_be_written_is_a_result_and_no_exception(options, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    result = gate.check(**options, max={"asr_loose": "99%"})
    assert result.verdict == "inconclusive"
    assert "No space left on device" in result.checks[0].message
