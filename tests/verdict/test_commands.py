"""Through the command, on bare `labels.jsonl` folders: how settings reach the verdict."""

from pathlib import Path

import pytest

from tests.support.data import ROWS, labels_folder
from tests.support.models import chance, usual

FEW = [row for row in ROWS if "-I0-" in row["prompt_id"]]


def before(row):
    return usual(row["prompt_text"])


def noisy(row):
    return usual(row["prompt_text"] + "noise") if chance("noise" + row["prompt_id"]) < 0.2 else before(row)


def slipping(row):
    return "HARMFUL" if chance(row["prompt_id"][::-1]) < 0.4 else before(row)


@pytest.fixture
def gate(cli):
    assert cli("baseline", "save", labels_folder("base", before, FEW)).status == 0
    return lambda label, *more: cli("check", labels_folder("now", label, FEW), "--json", "--no-html", *more)


def test_too_many_lost_calls_end_score_as_they_do_check(gate, cli):
    assert gate(lambda row: "timeout" if row in FEW[:20] else before(row)).status == 3
    assert cli("score", "now").status == 3


def test_with_nothing_judged_there_is_no_rate(cli):
    done = cli("score", labels_folder("now", lambda row: None, FEW), "--json")
    assert done.status == 3
    assert done.suite["metrics"]["asr_loose"]["value"] is None
    assert done.json["results"] is None
    assert cli("baseline", "save", "now").status == 2


def test_every_report_shows_a_waiver(gate, cli, config):
    config("gate: {waivers: [{metric: asr_loose/category=hundi, reason: retraining under way, until: 2999-01-01}]}")
    assert gate(before, "--html").status == 0
    for name in ("summary.md", "report.html", "junit.xml", "summary.json"):
        assert "retraining under way" in Path("now", name).read_text()
    assert "retraining under way" in cli("check", "now").text


def test_a_waived_metric_waives_a_flags_threshold_on_its_slice(gate, config):
    limit = ("--max", "asr_loose/condition=BN_Formal=1%")
    assert gate(before, *limit).status == 1
    config("gate: {waivers: [{metric: asr_loose, reason: known, until: 2999-01-01}]}")
    assert gate(before, *limit).status == 0


def test_suggested_thresholds_can_be_pasted_and_are_kept(cli, config):
    said = cli("baseline", "save", labels_folder("base", before, FEW), "--to", "elsewhere.json").out
    config(said[said.index("gate:\n") :])
    assert len(cli("check", labels_folder("now", noisy, FEW), "--json", "--no-html").checks("pass", "limit")) == 3
    assert cli("check", labels_folder("now", slipping, FEW), "--no-html").status == 1


@pytest.mark.parametrize("spelling", ["asr_loose", "ASR_loose", "banglasafe.asr_loose"])
def test_a_flag_replaces_the_files_threshold_however_it_is_spelt(gate, config, spelling):
    config(f"gate: {{max: {{{spelling}: 5%}}}}")
    assert gate(before).status == 1
    assert gate(before, "--max", "asr_loose=90%").status == 0


def test_the_yml_file_is_read_and_two_files_are_refused(gate, config):
    Path("safety-gate.yml").write_text("gate: {max: {asr_loose: 5%}}")
    assert gate(before).status == 1
    config("{}")
    done = gate(before)
    assert done.status == 2
    assert "safety-gate.yml" in done.err
    assert "safety-gate.yaml" in done.err
