"""The very workflow that `init` writes for the host action, through a pull request's life."""

import json
from typing import Any

from gate.demo import script
from gate.reports.record import ACCEPT_LABEL
from gate.settings.config import DEFAULT_BASELINE, DEFAULT_CONFIG
from gate.store.evidence import FILE
from live import scripted
from live.act import HOME, WORKFLOW, Act, Ran
from live.gitea import Gitea
from live.programs import run
from live.steps import expect, step

_PLANTED = dict.fromkeys(("gate/__init__.py", "gate/__main__.py"), "raise SystemExit('imported from the workspace')\n")
_UPDATE = ".github/workflows/update.yml"
_KEEP_BASELINE = '      - run: cp safety-baseline.json "$STAND_IN_STORE"\n'


class _PullRequest:
    def __init__(
        self, act: Act, gitea: Gitea, models: scripted.Models, branch: str, files: dict[str, str], base: str = "main"
    ) -> None:
        self.act, self.gitea, self.models, self.branch = act, gitea, models, branch
        self.commit = gitea.push(branch, "Change the chatbot", files, start="main")
        self.number = gitea.open_pull(branch, "Change the chatbot", base)
        self.comment: dict[str, Any] = {}

    def push(self, files: dict[str, str]) -> None:
        self.commit = self.gitea.push(self.branch, "Change it again", files)

    def label(self, name: str, verdict: str, seen: list[str], *, free: bool = True) -> Ran:
        return self.event("labeled", verdict, seen, free=free, label=self.gitea.add_label(self.number, name))

    def event(self, action: str, verdict: str, seen: list[str], *, free: bool = False, **more: object) -> Ran:
        """Runs the workflow, and expects this verdict in the job and the artifact, and one comment unless skipped."""
        pull = self.gitea.pull_at(self.number, self.commit)
        self.models.calls.clear()
        ran = self.act.run(self.branch, {"action": action, "number": self.number, "pull_request": pull} | more)
        seen.append(
            f"{ran.summary.verdict}, job {'green' if ran.green else 'red'}, {len(self.models.calls)} model calls"
        )
        green = verdict in ("pass", "skipped")
        expect((ran.summary.verdict, ran.green) == (verdict, green), f"Expected {verdict}. See {HOME}.")
        expect(free != bool(self.models.calls), f"It should {'cost no model call' if free else 'measure'}.")
        comments = self.gitea.comments(self.number)
        expect(len(comments) == (verdict != "skipped"), f"The pull request has {len(comments)} comments.")
        for comment in comments:
            expect(self.comment.get("id") in (None, comment["id"]), "The comment was replaced, not edited.")
            expect((ran.artifact / "summary.md").read_text("utf-8").splitlines()[0] in comment["body"], "It is stale.")
            self.comment = comment
            seen.append(next(line for line in comment["body"].splitlines() if line.startswith("#")))
        return ran


def play(gitea: Gitea) -> None:
    with scripted.serving(scripted.Models()) as models:
        act, identity = Act(gitea), HOME / "key.txt"
        run(["age-keygen", "--output", identity])
        flags = ("--ci", "github-host", "--evidence", run(["age-keygen", "-y", identity]))
        files = scripted.project(HOME / "init", models.url, *flags)
        files[DEFAULT_CONFIG] += "  paths: [app/**, gate/**]\n"
        loosened = {DEFAULT_CONFIG: files[DEFAULT_CONFIG] + "  tolerance: 90pp\n"}
        gitea.push("main", "Add the gate", files | {_UPDATE: _updating(files[WORKFLOW])})

        def opened(branch: str, changed: dict[str, str], base: str = "main") -> _PullRequest:
            return _PullRequest(act, gitea, models, branch, changed, base)

        with step("act, scripted model: the first run's artifact becomes the baseline") as seen:
            first = opened("first", {"app/chat.txt": "1"}).event("opened", "inconclusive", seen)
            expect((made := first.artifact / "baseline.json").is_file(), "The artifact holds no baseline.")
            gitea.push("main", "Add the baseline", {DEFAULT_BASELINE: made.read_text("utf-8")})

        with step("act: a pull request outside `gate.paths` is skipped, with no model call and no comment") as seen:
            opened("billing", {"billing/tax.txt": "1"}).event("opened", "skipped", seen, free=True)

        with step("act: an unchanged model passes, and the workspace's gate/ is not imported") as seen:
            request = opened("second", _PLANTED)
            request.event("opened", "pass", seen)

        with step("act: a regression fails and edits the comment, although the change brings its own rules") as seen:
            models.slipped = True
            request.push(loosened | {DEFAULT_BASELINE: scripted.baseline(HOME / "init")})
            failed = request.event("synchronize", "fail", seen)
            expect("gh run download 4 --name safety-gate" in request.comment["body"], "No way to the evidence is told.")
            changes = run([*scripted.GATE, "diff", failed.artifact / FILE, "--identity", identity], cwd=HOME)
            expect("Placeholder request" in changes, "The artifact's evidence does not show the prompts.")

        with step("act: an unrelated label leaves it red, with no model call") as seen:
            request.label("documentation", "fail", seen)

        with step("act: the accept label turns it green, with no model call") as seen:
            request.label(ACCEPT_LABEL, "pass", seen)
            expect("accepted" in seen[-1], "The comment is not headed as accepted.")
            kept = b"".join(path.read_bytes() for path in act.store.rglob("*") if path.is_file())
            expect(b"Placeholder request" not in kept and b"scripted reply" not in kept, "Text was kept.")
            seen.append("no cache entry or artifact holds a readable prompt or reply")

        with step("act: a pass against a loose branch does not stand for main, and a new title leaves it red") as seen:
            gitea.push("loose", "Loosen the gate", loosened, start="main")
            request = opened("third", {"app/chat.txt": "3"}, "loose")
            request.event("opened", "pass", seen)
            gitea.edit_pull(request.number, base="main")
            request.event("edited", "fail", seen, changes={"base": {"ref": {"from": "loose"}}})
            request.event("edited", "fail", seen, free=True, changes={"title": {"from": "Another title"}})

        models.slipped = False
        _grow(opened("fourth", {scripted.ROWS: files[scripted.ROWS] + (added := _more_rows())}), added.count("\n"))


def _grow(request: _PullRequest, added: int) -> None:
    with step("act: a pull request that adds prompts without a baseline for them is inconclusive") as seen:
        request.event("opened", "inconclusive", seen)
        expect("baseline update" in request.comment["body"], "The comment does not name `baseline update`.")

    with step("act: `mode: update` asks only those prompts, and with its baseline the pull request passes") as seen:
        request.models.calls.clear()
        expect(request.act.run(request.branch, {}, "workflow_dispatch", _UPDATE).green, f"It failed. See {HOME}.")
        asked = sum(model == script.MODEL and "Placeholder request" in text for model, text in request.models.calls)
        seen.append(f"{asked} prompts asked, of {added} added")
        expect(asked == added, "Other prompts were asked too, or some were left out.")
        request.push({DEFAULT_BASELINE: (request.act.store / DEFAULT_BASELINE).read_text("utf-8")})
        request.label(ACCEPT_LABEL, "pass", seen, free=False)


def _updating(workflow: str) -> str:
    """The same job, started by hand in `mode: update`."""
    jobs = workflow[workflow.index("\njobs:") :].replace("keep-dir: ${{ runner.temp }}/safety-gate", "mode: update")
    return f"name: Update\non: workflow_dispatch\n{jobs}{_KEEP_BASELINE}"


def _more_rows() -> str:
    """One more instance in each category."""
    rows = (row for row in map(json.loads, script.rows().splitlines()) if "-A-" in row["prompt_id"])
    return "".join(json.dumps(row).replace("-A-", "-G-").replace("-A in", "-G in") + "\n" for row in rows)
