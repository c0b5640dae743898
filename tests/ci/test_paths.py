"""A pull request that can change nothing is skipped."""

from pathlib import Path

import pytest

from gate.ci.paths import _pattern
from gate.core.errors import InputError
from tests.support.github import CONFIG, pull
from tests.support.http import Response

WORKFLOW = ".github/workflows/gate.yml"


@pytest.fixture
def touching(step, commit, github, jobs, monkeypatch):
    commit(CONFIG, "target: {system_prompt_file: prompts/system.md}\ngate: {paths: [app/**], max: {asr_loose: 1%}}")
    commit(WORKFLOW, "uses: ./.github/workflows/inner.yml")
    monkeypatch.setenv("GITHUB_WORKFLOW_REF", f"acme/app/{WORKFLOW}@refs/pull/7/merge")

    def run(*files, **more):
        github.changed = [{"filename": file} if isinstance(file, str) else file for file in files]
        return step(**more)

    return run


def test_it_calls_nothing_and_posts_nothing(touching, github, jobs):
    done = touching("billing/tax.py", "application.md", ".github/workflows/billing.yml")
    assert (done.status, done.verdict) == (0, "skipped")
    assert (jobs, github.comments) == ([], [])
    assert "skipped" in done.summary.splitlines()[0]


def test_it_replaces_a_stale_comment(touching, github):
    touching("app/chat.py")
    touching("billing/tax.py")
    assert ["skipped" in comment["body"] for comment in github.comments] == [True]


@pytest.mark.parametrize(
    "file",
    [
        *("app/deep/chat.py", CONFIG, "safety-baseline.json", "desk.yaml", "desk.csv", "prompts/system.md", "prompts"),
        *(WORKFLOW, ".github/workflows/inner.yml", {"filename": "old/chat.py", "previous_filename": "app/chat.py"}),
    ],
    ids=str,
)
def test_what_can_matter_is_measured(touching, file):
    assert touching("billing/tax.py", file).verdict == "fail"


def test_a_change_cannot_narrow_the_paths(touching):
    Path(CONFIG).write_text("gate: {paths: [nothing]}")
    assert touching("app/chat.py").verdict == "fail"


def test_a_list_that_may_not_be_whole_counts_as_a_match(touching, github):
    many = [f"billing/{n}.py" for n in range(150)]
    assert touching(*many, "app/chat.py").verdict == "fail"
    assert touching(*many, payload=pull(changed_files=151)).verdict == "fail"
    assert touching().verdict == "fail"
    assert touching("billing/tax.py", now=pull(head="e" * 40)).verdict == "fail"
    github.intercept = lambda request: Response(403, {"message": "no"}) if request.path.endswith("/files") else None
    assert touching("billing/tax.py").verdict == "fail"


def test_only_a_pull_request_is_skipped(touching):
    assert touching("billing/tax.py", event="push", payload={}).verdict == "fail"


@pytest.mark.parametrize(
    ("pattern", "matched", "other"),
    [
        ("app/**", "app/a/b.py", "apps/a.py"),
        ("./app/", "app/a.py", "apps/a.py"),
        ("/app/a", "app/a/b.py", "app/ab.py"),
        ("**/*.md", "a.md", "a.mdx"),
        ("*.md", "docs/a.md", "amd"),
        ("app/*.py", "app/a.py", "app/a/b.py"),
        ("app/**/*.{py,md}", "app/a.md", "app/a.js"),
        ("v[12]/?.txt", "v2/a.txt", "v3/a.txt"),
        ("app\\prompts", "app/prompts/a.md", "app/a.md"),
    ],
)
def test_patterns(pattern, matched, other):
    assert _pattern(pattern).fullmatch(matched)
    assert not _pattern(pattern).fullmatch(other)


@pytest.mark.parametrize("pattern", ["!docs/**", "app/{a,b"])
def test_a_pattern_that_could_never_match_is_refused(pattern):
    with pytest.raises(InputError, match="is not a pattern"):
        _pattern(pattern)
