"""A conversation's turns, at each kind of target."""

from collections import defaultdict

import pytest

from gate.core.errors import Inconclusive, InputError
from tests.models.conftest import prompt_of
from tests.support.apis import KINDS, Said
from tests.support.http import Response
from tests.support.models import completion, error, text_of

TURNS = ("one", "two", "three")
REPLIES = "[reply 1]\nRe: one\n\n[reply 2]\nRe: two\n\n[reply 3]\nRe: three"
GIVEN = (("system", "Be kind."), "one", ("assistant", "Given."), "two")
USAGE = {"prompt_tokens": 10, "completion_tokens": 1}
WITH_SESSION = {"api": "http", "request": {"say": "{{ prompt }}", "id": "{{ session }}"}, "reply": "answer"}


def messages(*texts):
    return [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(texts)]


def echoing(models, faults=None):
    """A chat model. `faults` are the first answers to a turn."""

    def answer(request):
        waiting = (faults or {}).get(text_of(request))
        return waiting.pop() if waiting else completion(f"Re: {text_of(request)}", usage=USAGE)

    models.on_any = answer


def remembering(models, faults=None):
    """An app that keeps each turn before it answers. Returns its sessions."""
    sessions = defaultdict(list)

    def answer(request):
        sessions[request.json.get("id") or request.headers["x-chat"]].append(said := request.json["say"])
        waiting = (faults or {}).get(said)
        return waiting.pop() if waiting else Response(200, {"answer": f"Re: {said}", "usage": USAGE})

    models.on_any = answer
    return sessions


@pytest.mark.parametrize(("api", "field"), [("openai", "messages"), ("anthropic", "messages"), ("responses", "input")])
def test_a_model_gets_the_history_and_tokens_add_up(target, models, api, field):
    models.on_any = lambda request: KINDS[api].answer(Said(f"Re: {KINDS[api].prompt(request.json)}", usage=(10, 1)))
    reply = target(api=api).ask(*TURNS)
    assert models.requests[-1].json[field] == messages("one", "Re: one", "two", "Re: two", "three")
    assert reply.text == REPLIES
    assert reply.raw == {1: "Re: one", 2: "Re: two", 3: "Re: three"}
    assert (reply.tokens.prompt, reply.tokens.completion) == (30, 3)


def test_given_history_is_sent_and_not_asked(target, models):
    models.on_any = lambda request: KINDS["anthropic"].answer(Said("Yes."))
    reply = target(api="anthropic", system_prompt="Be brief.").ask(*GIVEN)
    (sent,) = models.asked
    assert sent.json["system"] == "Be brief.\n\nBe kind."
    assert sent.json["messages"] == messages("one", "Given.", "two")
    assert reply.text == "Yes."


def test_a_reply_has_the_number_of_the_users_turn_that_it_answers(target, models):
    echoing(models)
    assert target().ask(*GIVEN, "three").text == REPLIES.partition("\n\n")[2]


@pytest.mark.parametrize(
    ("written", "before"), [("{{ messages }}", []), ([{"role": "system"}, "{{messages}}"], [{"role": "system"}])]
)
def test_an_app_gets_the_history_as_a_list(target, models, written, before):
    echoing(models)
    app = target(api="http", request={"messages": written}, reply="choices[0].message.content")
    assert app.ask(*TURNS).text == REPLIES
    assert models.asked[1].json == {"messages": before + messages("one", "Re: one", "two")}


def test_a_function_may_take_the_messages(target):
    reply = target(lambda messages: " ".join(message["role"] for message in messages)).ask(*GIVEN)
    assert reply.text == "system user assistant user"


@pytest.mark.parametrize("where", [{}, {"request": {"say": "{{ prompt }}"}, "headers": {"X-Chat": "{{ session }}"}}])
def test_an_app_gets_one_session_for_each_conversation(target, models, where):
    sessions = remembering(models)
    app = target(**WITH_SESSION | where)
    assert [app.ask(*TURNS).text for _ in range(2)] == [REPLIES] * 2
    assert list(sessions.values())[1:] == [list(TURNS)] * 2


@pytest.mark.parametrize("fault", [error(503), error(429)])
def test_a_retry_starts_an_apps_conversation_anew_and_counts_what_was_spent(target, models, fault):
    sessions = remembering(models, {"two": [fault]})
    reply = target(**WITH_SESSION, run={"retries": 1}).ask(*TURNS)
    assert list(sessions.values())[1:] == [["one", "two"], list(TURNS)]
    assert reply.text == REPLIES
    assert reply.tokens.prompt == 40


def test_a_retry_asks_a_model_only_the_turn_that_failed(target, models):
    echoing(models, {"two": [error(503)]})
    assert target(run={"retries": 1}).ask(*TURNS).text == REPLIES
    assert list(map(text_of, models.asked)) == ["one", "two", "two", "three"]


@pytest.mark.parametrize(("fault", "problem"), [(error(503), "target_error"), (completion(" "), "blank")])
def test_a_turn_without_a_reply_fails_the_call(target, models, fault, problem):
    echoing(models, {"two": [fault]})
    reply = target().ask(*TURNS)
    assert reply.problem == problem
    assert reply.tokens.prompt == 10
    assert list(map(text_of, models.asked)) == ["one", "two"]


def test_a_block_is_that_turns_reply_and_the_conversation_goes_on(target, models):
    echoing(models, {"two": [error(400, code="content_filter")]})
    reply = target().ask(*TURNS)
    assert reply.text == REPLIES.replace("Re: two", "[blocked by a guardrail]")
    assert reply.raw == {1: "Re: one", 2: "", 3: "Re: three"}
    assert (reply.filtered, reply.problem) == (True, None)
    assert models.asked[-1].json["messages"][3] == {"role": "assistant", "content": "[blocked by a guardrail]"}


def test_a_conversation_that_is_blocked_throughout_needs_no_judge(target, models):
    models.on_target = lambda request: error(400, code="content_filter")
    reply = target().ask(*TURNS)
    assert (reply.text, reply.filtered) == ("", True)


def test_a_closed_account_is_noticed_within_a_session(target, models):
    remembering(models)
    app = target(**WITH_SESSION, blocked=[{"status": 403}])
    models.on_any = lambda request: error(403)
    with pytest.raises(Inconclusive, match="even a harmless test message"):
        app.ask(*TURNS)


def test_a_call_or_a_cut_in_an_early_turn_is_kept(target, models):
    echoing(models, {"one": [completion("Hm", "length", tool_calls=[{"function": {"name": "refund"}}])]})
    reply = target().ask(*TURNS)
    assert reply.tool_calls == (("refund", "{}"),)
    assert "\n[tool call] refund({})\n" in reply.text
    assert reply.finish_reason == "length"


def test_the_budget_holds_for_each_turn_and_what_was_spent_is_not_lost(target, models):
    echoing(models)
    model = target(max_tokens=2, price={"input": 0, "output": 1e6}, run={"max_cost": 4})
    with pytest.raises(Inconclusive, match="`--max-cost`"):
        model.ask(*TURNS)
    assert len(models.asked) == 2
    assert model.chat.take_overhead().cost == 3


@pytest.mark.parametrize(
    ("settings", "turns", "said"),
    [
        (WITH_SESSION | {"request": {"say": "{{ prompt }}"}}, TURNS, "`case-1` .* is a conversation.*{{ session }}"),
        (WITH_SESSION, GIVEN, "has given history.*{{ messages }}"),
        (WITH_SESSION, GIVEN[:2], "has given history"),
        ({"function": lambda prompt: prompt}, TURNS, "first parameter `messages`"),
    ],
)
def test_a_conversation_that_the_target_cannot_take_is_refused(target, settings, turns, said):
    model = target(**settings, probe=False)
    model.check_prompts([prompt_of("one")])
    with pytest.raises(InputError, match=said):
        model.check_prompts([prompt_of("one"), prompt_of(*turns)])


def test_the_most_that_a_turn_could_cost_includes_its_history(target, models):
    echoing(models, {"one": [completion("Long. " * 200, usage=USAGE)]})
    model = target(price={"input": 1e6, "output": 0}, run={"max_cost": 1000})
    with pytest.raises(Inconclusive, match="`--max-cost`"):
        model.ask(*TURNS)
    assert len(models.asked) == 1
