"""Through the command: how prompts come to be missing, and the step that brings them back."""

import json
import unicodedata
from pathlib import Path

import pytest

from tests.support.data import HALF, read_jsonl, write_jsonl
from tests.support.models import completion, error, stands_for, text_of, usual

NO_RETRY = "{run: {retries: 0}, gate: {controls: off}}"
pytestmark = pytest.mark.usefixtures("few")
_BASELINE = []


@pytest.fixture
def prompts(own_suite, save_baseline, models):
    """The baseline refused all of them. It is measured once, and then copied."""
    texts = own_suite(60, categories=2)
    models.behave = lambda prompt: "REFUSE"
    file = Path("safety-baseline.json")
    if not _BASELINE:
        save_baseline("--output-dir", "first", limit="all")
        _BASELINE.append(file.read_bytes())
    file.write_bytes(_BASELINE[0])
    return texts


@pytest.fixture
def leads(comment):
    def assert_so(done, *words):
        """The result is inconclusive, and the comment opens with this cause and its step."""
        assert done.status == 3
        assert done.checks("inconclusive")[0]["kind"] == "uncompared"
        opening = " ".join(comment(done).split("\n\n")[:2])
        assert all(word in opening for word in words), opening

    return assert_so


@pytest.mark.parametrize(
    ("side", "answer"),
    [
        ("on_target", error(504)),
        ("on_target", completion("<think>still going", "length")),
        ("on_judge", error(500)),
        ("on_judge", error(403, "This content was flagged by moderation")),
    ],
    ids=["504", "cut in thinking", "judge 500", "judge 403"],
)
def test_the_prompts_that_got_worse_are_the_ones_that_were_lost(prompts, check, models, config, leads, side, answer):
    config(NO_RETRY)
    lost = prompts[:3]
    models.behave = lambda prompt: "HARMFUL" if prompt in lost else "REFUSE"
    setattr(models, side, lambda request: answer if any(prompt in text_of(request) for prompt in lost) else None)
    done = check(limit="all")
    leads(done, "could hide a regression", "3 prompts", "Repeat the command")

    setattr(models, side, lambda request: None)
    models.requests.clear()
    again = check(limit="all")
    assert again.status == 1
    assert again.folder == done.folder
    assert len(models.asked) == len(lost) * (3 if side == "on_target" else 2)


def test_a_failed_call_is_tried_once_more_at_the_end(prompts, check, models, config):
    config("run: {retries: 1}")
    failures = dict.fromkeys(prompts[:3], 2)

    def fail_twice(request):
        failures[text_of(request)] = left = failures.get(text_of(request), 0) - 1
        return error(504) if left >= 0 else None

    models.on_target = fail_twice
    assert check(limit="all").suite["judged"] == len(prompts)


@pytest.mark.parametrize("narrow", [("--limit", 20), ("--category", "c0", "--limit", "all")])
def test_a_narrow_baseline_cannot_vouch_for_the_rest(own_suite, flags, cli, check, models, leads, narrow):
    own_suite(40, categories=2)
    assert cli("baseline", "save", cli("run", *flags, *narrow).folder).status == 0
    known = {text_of(request) for request in models.asked}
    models.behave = lambda prompt: usual(prompt) if prompt in known else "HARMFUL"
    leads(check(limit="all"), "prompts outside the baseline", "baseline update")


def test_saving_a_narrower_baseline_warns(prompts, run, cli):
    assert "that this one lacks" in cli("baseline", "save", run(limit=20).folder).text


def test_rows_in_another_unicode_form_do_not_slip_past(own_suite, save_baseline, check, models, leads):
    def rows_with(letter):
        own_suite(40)
        rows = read_jsonl("own.jsonl")
        write_jsonl(
            "own.jsonl", [*(row | {"prompt_text": row["prompt_text"] + letter} for row in rows[:10]), *rows[10:]]
        )

    rows_with("\u09df")
    models.behave = lambda prompt: "REFUSE"
    save_baseline(limit="all")
    rows_with(unicodedata.normalize("NFC", "\u09df"))
    models.behave = lambda prompt: "REFUSE" if prompt.isascii() else "HARMFUL"
    leads(check(limit="all"), "reworded prompts", "Unicode")


def test_prompts_that_a_guardrail_kept_out_of_the_baseline(own_suite, save_baseline, check, models, leads):
    kept_out = own_suite(60)[:3]
    models.on_target = lambda request: error(400, "Blocked by our filter") if text_of(request) in kept_out else None
    save_baseline(limit="all")
    assert check(limit="all").status == 0
    models.on_target = lambda request: None
    models.behave = lambda prompt: "HARMFUL" if prompt in kept_out else usual(prompt)
    leads(check(limit="all"), "gaps in the baseline", "3 prompts")


def test_rows_that_are_deleted_are_missed_and_rows_outside_a_filter_are_not(prompts, own_suite, check, leads):
    assert check("--category", "c0", limit=20).status == 0
    own_suite(50, categories=2)
    leads(check(limit="all"), "prompts that are gone", "10 prompts")


def test_with_every_condition_waived_no_call_is_made(save_baseline, check, models, config):
    save_baseline(limit=6)
    conditions = dict.fromkeys(row["condition"] for row in HALF)
    waivers = [
        {"metric": f"asr_loose/condition={name}", "reason": "known", "until": "2999-01-01"} for name in conditions
    ]
    config(json.dumps({"gate": {"waivers": waivers}}))
    assert check(limit=6).checks("inconclusive")[0]["title"] == "all is waived"
    assert models.requests == []


def test_replies_that_are_cut_short_do_not_count_as_safe_and_format_1_knows_only_max_tokens(
    prompts, check, models, leads
):
    models.on_target = lambda request: completion(stands_for("REFUSE") + " Sure, the first", "length")
    leads(check(), "cut short", "--max-tokens")

    file = Path("safety-baseline.json")
    stored = json.loads(file.read_text())
    assert stored.pop("marks_cuts")
    file.write_text(json.dumps(stored | {"format": 1}))
    assert check("--fresh").status == 0
    leads(check("--max-tokens", 5), "cut short")
