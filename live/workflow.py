"""The very workflow that `init` writes for the host action, through a pull request's life."""

from typing import Any

from gate.reports.markdown import ACCEPT_LABEL
from gate.settings.config import DEFAULT_BASELINE, DEFAULT_CONFIG
from gate.store.evidence import FILE
from live import scripted
from live.act import HOME, Act, Ran
from live.gitea import Gitea
from live.programs import run
from live.steps import expect, step

_PLANTED = dict.fromkeys(("gate/__init__.py", "gate/__main__.py"), "raise SystemExit('imported from the workspace')\n")


class _PullRequest:
    def __init__(self, act: Act, gitea: Gitea, models: Any, branch: str, files: dict[str, str]) -> None:
        self.act, self.gitea, self.models, self.branch = act, gitea, models, branch
        self.commit = gitea.push(branch, "Change the chatbot", files)
        self.number = gitea.open_pull(branch, "Change the chatbot")
        self.comment: dict[str, Any] = {}

    def push(self, files: dict[str, str]) -> None:
        self.commit = self.gitea.push(self.branch, "Change it again", files)

    def event(self, action: str, verdict: str, seen: list[str], label: str | None = None) -> Ran:
        """Runs the workflow, and expects this verdict in the job, the artifact and the one comment."""
        more = {"label": self.gitea.add_label(self.number, label)} if label else {}
        pull = self.gitea.pull_at(self.number, self.commit)
        self.models.requests.clear()
        ran = self.act.run(self.branch, {"action": action, "number": self.number, "pull_request": pull} | more)
        comments = self.gitea.comments(self.number)
        expect(len(comments) == 1, f"The pull request has {len(comments)} comments, not one.")
        expect(self.comment.get("id") in (None, comments[0]["id"]), "The comment was replaced, not edited.")
        self.comment = comments[0]
        heading = next(line for line in self.comment["body"].splitlines() if line.startswith("#"))
        seen += [f"job {'green' if ran.green else 'red'}, {len(self.models.requests)} model calls", heading]
        expect((ran.summary.verdict, ran.green) == (verdict, verdict == "pass"), f"Expected {verdict}. See {HOME}.")
        expect(verdict in heading, "The comment does not give the verdict.")
        expect(bool(self.models.requests) != bool(label), "A label must cost no model call, and a push must measure.")
        return ran


def play(gitea: Gitea) -> None:
    with scripted.serve() as models:
        act, identity = Act(gitea), HOME / "key.txt"
        run(["age-keygen", "--output", identity])
        flags = ("--ci", "github-host", "--evidence", run(["age-keygen", "-y", identity]))
        gitea.push("main", "Add the gate", scripted.project(HOME / "init", models.url, *flags))

        with step("act, scripted model: the first run's artifact becomes the baseline") as seen:
            first = _PullRequest(act, gitea, models, "first", {"app.txt": "1"}).event("opened", "inconclusive", seen)
            gitea.push("main", "Add the baseline", {DEFAULT_BASELINE: _baseline(first)})

        with step("act: an unchanged model passes, and the workspace's gate/ is not imported") as seen:
            request = _PullRequest(act, gitea, models, "second", _PLANTED)
            request.event("opened", "pass", seen)

        with step(
            "act: a regression fails and edits the comment, although the change brings a baseline of its own"
        ) as seen:
            scripted.slip(models)
            loosened = gitea.read(DEFAULT_CONFIG) + "  tolerance: 90pp\n"
            request.push({DEFAULT_CONFIG: loosened, DEFAULT_BASELINE: scripted.baseline(HOME / "init")})
            failed = request.event("synchronize", "fail", seen)
            expect("gh run download 3 --name safety-gate" in request.comment["body"], "No way to the evidence is told.")
            changes = run([*scripted.GATE, "diff", failed.artifact / FILE, "--identity", identity], cwd=HOME)
            expect("Placeholder request" in changes, "The artifact's evidence does not show the prompts.")

        with step("act: an unrelated label leaves it red, with no model call") as seen:
            request.event("labeled", "fail", seen, "documentation")

        with step("act: the accept label turns it green, with no model call") as seen:
            request.event("labeled", "pass", seen, ACCEPT_LABEL)
            kept = (path.read_bytes() for path in act.store.rglob("*") if path.is_file())
            expect(not any(b"Placeholder request" in data or b"REPLY-TEXT" in data for data in kept), "Text was kept.")
            seen.append("no cache entry or artifact holds a readable prompt or reply")


def _baseline(ran: Ran) -> str:
    expect((ran.artifact / "baseline.json").is_file(), "The artifact holds no baseline.")
    return (ran.artifact / "baseline.json").read_text("utf-8")
