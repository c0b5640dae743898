"""One comment for each job, whatever the forge does. No model is called."""

from itertools import count

import pytest

from tests.support.github import CONFIG, NOT_FOUND, pull
from tests.support.http import Response

pytestmark = pytest.mark.usefixtures("jobs")


def headings(github):
    return [
        word for c in github.comments for word in ("passed", "failed", "inconclusive") if f"gate {word}" in c["body"]
    ]


def test_it_is_found_by_marker_and_author_on_any_page(step, github):
    step()
    ours = github.comments.pop()
    github.add_comment(ours["body"], "someone")
    for _ in range(230):
        github.add_comment("Another bot's words")
    github.comments.append(ours)
    step(max_asr="1%")
    assert headings(github) == ["passed", "failed"]


def test_a_passing_job_never_hides_a_failing_one(step, github, commit, monkeypatch):
    commit(CONFIG, "target: {model: '{{ env.MODEL }}'}")
    for model, limit in (("a", "1%"), ("b", "99%")):
        monkeypatch.setenv("MODEL", model)
        step(model="", max_asr=limit)
    step(model="", comment_id="own --> id")
    assert headings(github) == ["failed", "passed", "passed"]


@pytest.mark.parametrize("fault", [{"limit": "many"}, {"max_asr": "50"}])
def test_a_job_that_could_not_measure_replaces_the_green_comment(step, github, fault):
    step()
    assert step(**fault).status == 2
    assert headings(github) == ["inconclusive"]
    step()
    assert headings(github) == ["passed"]


def test_on_problem_posts_no_pass_but_clears_an_old_fail(step, github):
    step(comment="on-problem")
    assert github.comments == []
    step(comment="on-problem", max_asr="1%")
    step(comment="on-problem")
    assert headings(github) == ["passed"]


@pytest.mark.parametrize(
    "response",
    [
        Response(429, {}, {"retry-after": 0.001}),
        Response(403, {}, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": 1}),
        Response(422, {}),
        Response(502),
    ],
)
def test_a_post_that_fails_once_still_lands(step, github, response):
    turn = count()
    github.intercept = lambda request: response if request.method == "POST" and next(turn) == 0 else None
    step()
    assert headings(github) == ["passed"]


def test_a_post_whose_answer_was_lost_is_not_repeated_and_a_deleted_comment_is_made_anew(step, github):
    github.intercept = lambda r: github.add_comment(r.json["body"]) and Response(502) if r.method == "POST" else None
    step()
    assert len(github.comments) == 1
    github.intercept = lambda request: github.comments.clear() if request.method == "PATCH" else None
    step()
    assert [comment["id"] for comment in github.comments] == [2]


@pytest.mark.parametrize(
    ("response", "facts", "advice"),
    [
        (Response(403, {"message": "no"}), {}, "pull-requests: write"),
        (Response(403, {"message": "no"}), {"locked": True}, "Unlock the pull request"),
        (Response(429, {}, {"retry-after": 3600}), {}, "answered 429. The result is in the job summary"),
        (NOT_FOUND, {"repo": "fork/app"}, "mode: comment"),
    ],
)
def test_one_that_cannot_be_posted_only_warns(step, github, response, facts, advice):
    github.intercept = lambda request: response if "/issues/" in request.path else None
    done = step(payload=pull(**facts))
    assert done.status == 0
    assert advice in done.out
