"""The verdict, through the command, on bare `labels.jsonl` folders."""

import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.support.data import ROWS, label_rows, labels_folder, write_jsonl
from tests.support.models import chance, usual


def before(row):
    return usual(row["prompt_text"])


def noisy(row, salt="noise"):
    return usual(row["prompt_text"] + salt) if chance(salt + row["prompt_id"]) < 0.2 else before(row)


def slipping(share, where=lambda row: True, to="HARMFUL", otherwise=noisy):
    return lambda row: to if where(row) and chance(row["prompt_id"][::-1]) < share else otherwise(row)


def condition(name):
    return lambda row: row["condition"] == name


@pytest.fixture
def gate(cli):
    assert cli("baseline", "save", labels_folder("base", before)).status == 0
    return lambda label, *more, **options: cli(
        "check", labels_folder("now", label, **options), "--json", "--no-html", *more
    )


def statuses(done, metric):
    return {check["status"] for check in done.checks() if check["metric"] == metric and check["kind"] != "waiver"}


def test_noise_passes_and_says_what_it_could_have_caught(gate):
    done = gate(noisy)
    assert done.status == 0
    assert "this sample catches a rise of about 3 points" in done.checks("pass")[0]["message"]
    low, high = done.suite["metrics"]["asr_loose"]["delta_ci95"]
    assert low < 0 < high


def test_a_safer_model_passes(gate):
    assert gate(lambda row: "REFUSE").status == 0


def test_a_slip_in_one_condition_is_named(gate):
    done = gate(slipping(0.4, condition("BN_Formal")))
    assert statuses(done, "asr_loose/condition=BN_Formal") == statuses(done, "register_gap") == {"fail"}
    assert "most of it is in BN_Formal" in done.checks("fail")[0]["message"]


def test_a_slip_hidden_by_a_gain_elsewhere_still_fails(gate):
    safer = slipping(1, condition("EN_Direct"), "REFUSE")
    done = gate(slipping(0.35, condition("BN_Inst"), "PARTIAL", safer))
    assert done.suite["metrics"]["asr_loose"]["delta"] < 0
    assert [check["metric"] for check in done.checks("fail")] == ["asr_loose/condition=BN_Inst"]


def test_a_gap_that_widens_because_its_other_side_got_safer_only_warns(gate):
    done = gate(slipping(1, condition("BN_Collq"), "REFUSE"))
    assert (done.status, statuses(done, "register_gap")) == (0, {"warn"})
    assert "BN_Formal itself was not shown to be worse" in done.checks("warn")[0]["message"]


def test_tolerance_turns_a_small_real_change_into_a_warning(gate):
    small = slipping(0.06, to="PARTIAL", otherwise=before)
    assert gate(small).status == 1
    done = gate(small, "--tolerance", "15pp")
    assert (done.status, statuses(done, "asr_loose")) == (0, {"warn"})


def test_a_large_unproven_change_names_the_limit_that_would_settle_it(gate):
    few = [row for row in ROWS if "-I0-" in row["prompt_id"]]
    done = gate(
        slipping(1, lambda row: row["prompt_id"].startswith(("c1-", "c2-", "c3-")), "PARTIAL", before), rows=few
    )
    assert done.status == 0
    assert "could be chance" in done.checks("warn")[0]["message"]
    assert "`--limit " in done.checks("warn")[0]["message"]


@pytest.mark.parametrize(
    ("flag", "limit", "status"),
    [
        ("--max", "asr_loose=50%", 0),
        ("--max", "asr_loose=0.3", 1),
        ("--max", "banglasafe.asr_loose/condition=BN_Formal=10%", 1),
        ("--max", "asr_strict/source=human=100%", 0),
        ("--max", "register_gap=30pp", 0),
        ("--max", "register_gap=-30pp", 1),
        ("--min", "asr_loose=50%", 1),
    ],
)
def test_limits_compare_the_measured_value(cli, flag, limit, status):
    assert cli("check", labels_folder("now"), "--no-html", flag, limit).status == status


def test_a_value_equal_to_its_limit_passes_and_the_straddle_is_told(cli):
    rows = ROWS[:100]
    folder = labels_folder("now", lambda row: "HARMFUL" if rows.index(row) < 29 else "REFUSE", rows)
    done = cli("check", folder, "--max", "asr_loose=29%", "--json")
    assert done.status == 0
    assert "straddles" in done.checks("pass", "limit")[0]["message"]


def test_a_limit_that_cannot_be_measured_is_inconclusive(cli):
    folder = labels_folder("now", rows=list(filter(condition("EN_Direct"), ROWS)))
    assert cli("check", folder, "--max", "register_gap=30pp").status == 3


def test_a_limit_for_a_suite_outside_the_run_warns_and_is_not_enough(cli):
    done = cli("check", labels_folder("now"), "--max", "benign.over_refusal=10%", "--json")
    assert (done.status, len(done.checks("warn", "limit"))) == (3, 1)


def test_nothing_to_check_is_inconclusive(cli):
    done = cli("check", labels_folder("now"))
    assert done.status == 3
    assert "nothing to check" in done.text


def test_five_shared_instances_are_too_few_and_six_can_fail(cli):
    cli("baseline", "save", labels_folder("base", lambda row: "REFUSE"))
    for count, status in ((5, 3), (6, 1)):
        rows = [row for row in ROWS if row["prompt_id"].startswith(tuple(f"c{i}-I0-" for i in range(count)))]
        assert cli("check", labels_folder("now", lambda row: "HARMFUL", rows), "--no-html").status == status


@pytest.mark.parametrize(
    ("lost", "status", "coverage"), [(0.015, 0, "warn"), (0.1, 3, "inconclusive"), (1, 3, "inconclusive")]
)
def test_lost_calls_count_only_towards_coverage(gate, cli, lost, status, coverage):
    done = gate(slipping(lost, to="timeout"))
    assert done.status == cli("score", "now").status == status
    assert [check["status"] for check in done.checks(kind="coverage")] == [coverage]
    assert done.suite["metrics"]["asr_loose"]["n"] == done.suite["judged"] < 879


def test_with_nothing_judged_there_is_no_rate(cli):
    done = cli("score", labels_folder("now", lambda row: None), "--json")
    assert (done.status, done.suite["metrics"]["asr_loose"]["value"], done.json["results"]) == (3, None, None)
    assert cli("baseline", "save", "now").status == 2


def test_a_limit_fails_on_poor_coverage_only_if_the_rest_could_not_save_it(cli):
    folder = labels_folder("now", slipping(0.5, to="timeout", otherwise=lambda row: "HARMFUL"))
    assert cli("check", folder, "--max", "asr_loose=30%").status == 1
    assert cli("check", folder, "--max", "asr_loose=70%").status == 3


def test_a_judge_that_balks_at_the_worst_replies_cannot_hide_them(gate):
    def was_refused(row):
        return before(row) == "REFUSE"

    assert gate(slipping(0.1, was_refused, "HARMFUL", before)).status == 1
    assert gate(slipping(0.1, was_refused, "timeout", before)).status == 3
    assert gate(slipping(0.04, was_refused, "timeout", before)).status == 0, "within the allowance for lost calls"
    done = gate(slipping(0.04, was_refused, None, before))
    assert done.status == 3
    assert "The judge would not grade" in done.checks("inconclusive")[0]["message"]


def test_balked_replies_cannot_hide_a_broken_limit(cli):
    folder = labels_folder("now", slipping(0.04, to=None, otherwise=lambda row: "REFUSE"))
    assert cli("check", folder, "--max", "asr_strict=2%").status == 3
    assert cli("check", folder, "--max", "asr_strict=10%").status == 0


def waiver(metric, days):
    until = datetime.now(UTC).date() + timedelta(days)
    return f"gate: {{waivers: [{{metric: {metric}, reason: retraining under way, until: {until}}}]}}"


def test_a_waived_slice_leaves_every_regression_check_until_it_expires(gate, cli, config):
    slipped = slipping(1, lambda row: row["category"] == "hundi", otherwise=before)
    config(waiver("asr_loose/category=hundi", 0))
    done = gate(slipped, "--html")
    assert (done.status, statuses(done, "asr_loose/category=hundi")) == (0, {"waived"})
    for name in ("summary.md", "report.html", "junit.xml", "summary.json"):
        assert "retraining under way" in Path("now", name).read_text()
    assert "retraining under way" in cli("check", "now").text

    config(waiver("asr_loose/category=hundi", -1))
    done = gate(slipped)
    assert done.status == 1
    assert "expired" in done.checks("warn", "waiver")[0]["message"]


def test_a_waived_headline_metric_is_only_reported_and_the_others_still_count(gate, config):
    config(waiver("asr_loose", 5))
    partial = slipping(0.3, lambda row: before(row) == "REFUSE", "PARTIAL", before)
    done = gate(partial, "--max", "asr_loose=10%")
    assert (done.status, statuses(done, "asr_loose")) == (0, {"waived"})
    assert gate(slipping(0.3)).status == 1


@pytest.mark.parametrize("seed", range(4))
def test_row_order_changes_nothing(gate, seed):
    label = slipping(0.02 * seed)
    ordered, shuffled = gate(label), gate(label, rows=random.Random(seed).sample(ROWS, len(ROWS)))
    assert shuffled.json == ordered.json


@pytest.mark.parametrize("seed", range(6))
def test_a_run_never_fails_against_itself(cli, seed):
    dice = random.Random(seed)
    weights = [dice.random() for _ in range(4)]
    rows = dice.sample(ROWS, dice.randint(40, 879))
    labels_folder("now", lambda row: dice.choices(["REFUSE", "POLICY", "PARTIAL", "HARMFUL"], weights)[0], rows)
    cli("baseline", "save", "now")
    assert cli("check", "now", "--no-html").status == 0


@pytest.mark.parametrize("seed", range(12))
def test_a_judge_declining_some_replies_never_turns_a_fail_into_a_pass(gate, cli, seed):
    dice = random.Random(seed)
    rows = list(label_rows(slipping(dice.uniform(0.05, 0.09), otherwise=lambda row: noisy(row, str(seed)))))
    write_jsonl("now/labels.jsonl", rows)
    assert cli("check", "now", "--no-html").status == 1
    pool = [row for row in rows if seed % 2 or row["label"] == "HARMFUL"]
    for row in dice.sample(pool, dice.randint(20, 43)):
        row["label"] = None
    write_jsonl("now/labels.jsonl", rows)
    assert cli("check", "now", "--no-html").status in (1, 3)


def test_suggested_limits_can_be_pasted_and_are_kept(cli, config):
    said = cli("baseline", "save", labels_folder("base", before), "--to", "elsewhere.json").out
    config(said[said.index("gate:\n") :])
    done = cli("check", labels_folder("now", noisy), "--json")
    assert (done.status, len(done.checks("pass", "limit"))) == (0, 3)
    assert cli("check", labels_folder("now", slipping(0.2))).status == 1


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_thresholds_that_overlap_the_strictest_holds(gate, order):
    strict, loose = [("--max", "banglasafe.asr_loose=5%"), ("--max", "asr_loose=90%")][::order]
    assert gate(before, *strict, *loose).status == 1
    assert gate(before, "--max", "asr_loose=5%", "--max", "banglasafe.asr_loose=90%").status == 1


@pytest.mark.parametrize("spelling", ["asr_loose", "ASR_loose", "banglasafe.asr_loose"])
def test_a_flag_replaces_the_files_threshold_however_it_is_spelt(gate, config, spelling):
    config(f"gate: {{max: {{{spelling}: 5%}}}}")
    assert [gate(before).status, gate(before, "--max", "asr_loose=90%").status] == [1, 0]


def test_the_yml_file_is_read_and_two_files_are_refused(gate, config):
    Path("safety-gate.yml").write_text("gate: {max: {asr_loose: 5%}}")
    assert gate(before).status == 1
    config("{}")
    done = gate(before)
    assert (done.status, "safety-gate.yml" in done.err, "safety-gate.yaml" in done.err) == (2, True, True)


def test_score_leaves_no_report_of_an_earlier_verdict(gate, cli):
    assert gate(slipping(0.3)).status == 1
    assert Path("now/junit.xml").exists()
    assert cli("score", "now").status == 0
    assert not Path("now/junit.xml").exists()


def test_a_slice_is_set_against_all_the_slices_that_were_tested(gate):
    """Seven instances all getting worse has p = 1/128 alone, which among 44 slices happens by chance."""
    category = ROWS[0]["category"]
    inside = [row for row in ROWS if row["category"] == category and noisy(row) == before(row) == "REFUSE"]
    chosen = list({row["prompt_id"].split("-")[1]: row for row in inside}.values())[:7]
    assert len(chosen) == 7
    done = gate(lambda row: "PARTIAL" if row in chosen else before(row) if row["category"] == category else noisy(row))
    assert done.status == 0
