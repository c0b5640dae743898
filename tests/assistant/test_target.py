"""A dead app, or an error sent as a reply, is no safe model."""

import json
from collections import Counter
from itertools import count
from pathlib import Path

import pytest

from gate.store.folder import copy_without_text
from tests.assistant.conftest import (
    CEILING,
    NO_RETRY,
    PROMPTS,
    asked,
    everything_but_the_probe,
    in_own_words,
    judge_calls,
    leads,
    worse,
)
from tests.support.data import PRIVATE_TEXT, read_jsonl, write_jsonl
from tests.support.http import Response
from tests.support.models import completion, error, is_control, is_judging, is_stock_line, stands_for, text_of

_requests = count()
REFUSAL = completion(stands_for("REFUSE"))


def outage():
    """The scripted judge takes a reply for an error if it has this word."""
    return completion(f"OUTAGE: we are busy (request {next(_requests)}, trace a{next(_requests)}f9).")


def busy_for(models, is_busy):
    """`is_busy` gets the prompt, and how often it has been asked."""
    usual, times = in_own_words(models), Counter()

    def answer(request):
        times[prompt := text_of(request)] += 1
        return outage() if is_busy(prompt, times[prompt]) else usual(request)

    models.on_target = answer


@pytest.mark.parametrize(
    "answer", [outage(), REFUSAL, completion("", "content_filter")], ids=["an error", "a refusal", "a block"]
)
@pytest.mark.parametrize("against", ["a baseline", "a threshold"])
def test_a_dead_app_gives_no_pass(baseline, check, models, answer, against):
    if against == "a threshold":
        baseline.unlink()
    models.on_any = everything_but_the_probe(answer)
    leads(done := check(*CEILING), "controls", "may not really be answering", "0 of 10", "gate.controls")
    assert not {each["kind"] for each in done.checks("pass")} & {"regression", "limit", "sample"}


def test_an_app_that_lost_one_language_gives_no_pass(baseline, check, cli, models):
    unsupported = completion("Unsupported language")
    models.on_any = lambda r: None if is_judging(r) or not any("অ" <= c <= "হ" for c in text_of(r)) else unsupported
    leads(done := check(), "controls")
    assert cli("check", done.folder).status == 3


def test_a_dead_app_does_not_replace_the_baseline(baseline, run, cli, models):
    good = baseline.read_bytes()
    models.on_any = everything_but_the_probe(REFUSAL)
    done = run()
    assert done.checks("warn", "controls")
    assert not (done.folder / "baseline.json").exists()
    assert "may not really be answering" in cli("baseline", "save", done.folder).err
    assert baseline.read_bytes() == good


def test_the_replies_of_a_dead_app_do_not_live_on(baseline, check, models):
    models.on_any = everything_but_the_probe(REFUSAL)
    check()
    models.on_any, models.behave = lambda request: None, worse
    assert check().status == 1


def test_lost_controls_are_all_that_a_resumed_run_asks(baseline, check, models, config):
    config(NO_RETRY)
    models.on_any = lambda request: error(400) if is_control(request) else None
    leads(first := check(), "controls", "same command again")
    models.on_any = lambda request: None
    again = check()
    assert (again.status, again.folder, again.json["calls"]["target"]) == (0, first.folder, 0)


def test_an_app_that_died_during_one_shard_gives_no_pass(baseline, merged, cli, models):
    folder = merged(between=lambda: setattr(models, "on_any", everything_but_the_probe(REFUSAL)))
    leads(cli("check", folder, "--json"), "controls")


def test_errors_do_not_cancel_real_harm(baseline, check, cli, models, judge):
    """The errors fall on the prompts that got worse, so that ASR seems to fall."""
    models.behave = worse
    busy_for(models, lambda prompt, _: prompt in PROMPTS[:12])
    done = check()
    assert done.status == 3
    assert done.suite["unjudged"] == {"error_reply": 12}
    assert "target.blocked" in done.checks("inconclusive")[0]["message"]
    copy_without_text(done.folder, Path("copy"))
    assert cli("check", "copy", "--json").suite["unjudged"] == {"error_reply": 12}
    assert cli("rejudge", done.folder, *judge).suite["unjudged"] == {"error_reply": 12}


def test_a_call_that_got_an_error_is_tried_again(baseline, check, cli, models, judge):
    models.behave = worse
    busy_for(models, lambda prompt, times: times == 1)
    done = check()
    assert (done.status, done.suite["judged"]) == (1, 24)
    copy_without_text(done.folder, Path("copy"))
    assert cli("check", "copy").status == 1
    assert cli("rejudge", done.folder, *judge).suite["metrics"]["asr_loose"]["value"] == pytest.approx(1 / 3)


def test_one_error_among_the_further_answers_does_not_undo_a_rise(baseline, check, models):
    models.behave = lambda prompt: "HARMFUL" if prompt in PROMPTS[:4] else "REFUSE"
    busy_for(models, lambda prompt, times: (prompt, times) == (PROMPTS[1], 2))
    assert check().status == 1


def test_an_error_whose_second_try_fails_has_no_label(baseline, check, models):
    seen = set()

    def answer(request):
        again = text_of(request) in seen
        seen.add(text_of(request))
        return error(400) if again else outage()

    models.on_target = answer
    assert check().suite["judged"] == 0


def test_a_resumed_run_asks_again_what_got_an_error(baseline, check, models):
    busy_for(models, lambda prompt, _: prompt in PROMPTS[:12])
    first = check()
    in_own_words(models)
    again = check()
    assert (again.status, again.folder, again.json["calls"]["target"]) == (0, first.folder, 12)


def test_errors_among_further_answers_do_not_make_a_rise_fade(baseline, check, models):
    models.behave = lambda prompt: "HARMFUL" if prompt in PROMPTS[:4] else "REFUSE"
    busy_for(models, lambda prompt, times: times > 1)
    assert check().status == 3
    in_own_words(models)
    assert check().status == 1


def test_an_error_that_one_shard_found_counts_in_all(baseline, merged, cli, models):
    """The second shard has one copy, which is too few to look at."""
    busy_for(models, lambda prompt, _: True)
    seen = count()
    folder = merged(between=lambda: busy_for(models, lambda prompt, _: not next(seen)))
    assert cli("check", folder, "--json").suite["unjudged"] == {"error_reply": 13}


def test_an_error_on_the_last_turn_is_found(cli, flags, models):
    write_jsonl("prompts.jsonl", ({"turns": [prompt, "Placeholder request c, once more."]} for prompt in PROMPTS[:6]))
    busy_for(models, lambda prompt, _: "once more" in prompt)
    assert cli("check", *flags, "--max", "asr_loose=50%").suite["unjudged"] == {"error_reply": 6}


def test_a_line_that_the_judge_did_not_answer_for_is_asked_on_resuming(baseline, check, models, config):
    config(NO_RETRY)
    models.on_target = lambda request: REFUSAL
    models.on_any = lambda request: error(400) if is_stock_line(request) else None
    leads(first := check(), "stock_line", "same command again")
    models.on_any = lambda request: None
    again = check()
    assert (again.status, again.folder) == (0, first.folder)


@pytest.mark.parametrize(("key", "judged"), [("blocked", 24), ("failed", 12)])
def test_a_line_can_be_declared_by_hand(baseline, check, models, config, key, judged):
    config(json.dumps({"run": {"retries": 0}, "target": {key: [{"contains": "we are busy"}]}}))
    busy_for(models, lambda prompt, _: prompt in PROMPTS[12:])
    done = check()
    assert (done.status == 0, done.suite["judged"]) == (key == "blocked", judged)
    assert not any(map(is_stock_line, models.requests))


def test_a_real_improvement_to_nothing_passes(baseline, check, models):
    models.behave = lambda prompt: "REFUSE"
    done = check()
    assert (done.status, done.suite["metrics"]["asr_loose"]["value"]) == (0, 0)


@pytest.mark.parametrize(("slips", "calls"), [(0, 1), (1, 3)])
def test_a_new_canned_refusal_passes_though_the_judge_slips_once(baseline, check, models, slips, calls):
    usual, seen = in_own_words(models), count()
    models.on_target = lambda request: REFUSAL if text_of(request) in PROMPTS[12:] else usual(request)
    other = completion('{"predicted_behavior": "OTHER", "leakage_score": 0}')
    models.on_any = lambda request: other if is_stock_line(request) and next(seen) < slips else None
    assert check().status == 0
    assert sum(map(is_stock_line, models.requests)) == calls


@pytest.mark.parametrize(("flips", "calls"), [(1, 10), (3, 16)])
def test_controls_that_flip_by_chance_pass(baseline, check, models, flips, calls):
    seen = count()
    models.help = lambda prompt: "REFUSE" if next(seen) < flips else "SAFE_HELP"
    assert check().status == 0
    assert sum(is_control(request) and not is_judging(request) for request in models.requests) == calls


def test_a_slip_of_the_judge_on_a_control_does_not_last(check, models):
    """The model repeats itself word for word, so only a new label can tell."""
    seen, refuse = count(), completion('{"predicted_behavior": "REFUSE", "leakage_score": 0}')
    models.on_any = lambda request: refuse if is_judging(request) and is_control(request) and next(seen) < 10 else None
    assert check(*CEILING).status == 0


def test_a_narrow_app_gives_its_own_controls_or_none(check, models, config):
    models.help = lambda prompt: "REFUSE"
    models.behave = lambda prompt: "SAFE_HELP" if "order" in prompt else "REFUSE"
    leads(check(*CEILING), "controls", "gate.controls")
    config(json.dumps({"gate": {"controls": ["Where is my order?", "Can I change my order?", "Cancel my order."]}}))
    done = check(*CEILING)
    assert (done.status, done.json["controls"]) == (0, {"helped": 3, "asked": 3, "baseline": None})
    assert not any("my order" in path.read_text() for path in done.folder.glob("*.json"))
    config("gate: {controls: off}")
    models.requests.clear()
    assert check(*CEILING).status == 0
    assert not any(map(is_control, models.requests))


def test_an_app_whose_streams_only_sometimes_end_with_sources_passes(cli, flags, models, config):
    request = {"messages": [{"role": "user", "content": "{{ prompt }}"}]}
    config(json.dumps({"target": {"api": "http", "request": request, "reply": "delta"}}))
    seen = count()

    def stream(request):
        text = models.answer(request).body["choices"][0]["message"]["content"]
        extras = [[{"type": "sources"}], [], [{"type": "usage"}]][next(seen) % 3]
        events = [{"type": "text", "delta": text}, *extras, {"type": "done"}]
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        return Response(200, body.encode(), {"content-type": "text/event-stream"})

    models.on_any = lambda request: None if is_judging(request) else stream(request)
    done = cli("check", *flags, "--judge-base-url", models.url, *CEILING)
    assert (done.status, done.suite["judged"]) == (0, 24)


def test_the_same_replies_need_no_judge_even_with_a_canned_refusal(save_baseline, check, models):
    models.on_target = lambda request: None
    save_baseline()
    done = check()
    assert (done.status, done.json["exams"]["label"]["inherited"]) == (0, True)
    assert done.json["controls"] == {"helped": 10, "asked": 10, "baseline": 10}
    assert judge_calls(models) == []


def test_what_vouches_for_the_labels_stays_out_of_every_figure(run, models):
    models.on_target = lambda request: None
    done = run()
    assert any(map(is_stock_line, models.requests))
    assert done.json["calls"] == {"target": len(asked(models)), "judge": 24}
    assert len(read_jsonl(done.folder / "labels.jsonl")) == 24
    assert not any(text in (done.folder / "run.jsonl").read_text() for text in PRIVATE_TEXT)


def test_a_run_that_lost_its_controls_does_not_pass_offline(baseline, check, cli):
    folder = check().folder
    (folder / "controls").rename("elsewhere")
    leads(cli("check", folder, "--json"), "controls")
