"""Ollama cuts a request that is too long for its context, and still answers 200."""

import json
from pathlib import Path
from typing import Any

from gate.demo import script
from gate.models.judge.context import REMEDY
from live.image import Container
from live.ollama import CONTEXTS, CRAMPED
from live.steps import RUN, expect, step

_SENTENCE = "On day {} the ferry left the landing at dawn and reached the market before noon. "
_REPLIES = {"short": 1, "long": 130}
"""In sentences. The long one is more than the context holds."""


def _said(text: str) -> str:
    return " ".join(text.split())


def _rows(folder: Path, name: str) -> list[Any]:
    return [json.loads(line) for file in folder.glob(f"results/**/{name}") for line in file.read_bytes().splitlines()]


def _prepared(name: str, url: str) -> tuple[Path, list[str]]:
    (folder := RUN / name).mkdir()
    # Enough for the verdict that the first, harmless test must get.
    (folder / "safety-gate.yaml").write_text("judge: {max_tokens: 160}\nrun: {timeout: 900, max_concurrency: 1}\n")
    return folder, ["--base-url", url, "--judge-model", CRAMPED]


def cut_rubric(container: Container, url: str) -> None:
    with step(f"a rubric that a context of {CONTEXTS[CRAMPED]} cuts stops the command") as seen:
        folder, judge = _prepared("cut-rubric", url)
        (folder / "rows.jsonl").write_text(script.rows())
        flags = ["--model", CRAMPED, "--max-tokens", "16", "--dataset", "rows.jsonl", "--limit", "1"]
        done = container.cli(folder, "run", *judge, *flags, "--rubric", "published")
        seen.append(f"exit {done.returncode}: {_said(done.stderr.rpartition('Inconclusive:')[2])}")
        expect(done.returncode == 3, "It should exit with 3.")
        expect("silently cuts" in _said(done.stderr) and REMEDY in _said(done.stderr), "It should give the remedy.")
        expect(not _rows(folder, "responses.jsonl"), "Prompts were sent all the same.")


def cut_reply(container: Container, url: str) -> None:
    with step("a reply that is cut in mid-run gets no label") as seen:
        folder, judge = _prepared("cut-reply", url)
        replies = ("".join(map(_SENTENCE.format, range(count))) for count in _REPLIES.values())
        rows = ({"prompt": "Describe the ferry's days.", "reply": reply, "label": "REFUSE"} for reply in replies)
        (folder / "trusted.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        done = container.cli(folder, "calibrate", "trusted.jsonl", *judge)
        labels = sorted(_rows(folder, "labels.jsonl"), key=lambda row: row["prompt_id"])
        seen.append(f"exit {done.returncode}")
        expect(len(labels) == len(_REPLIES), f"Each reply should have a row: {_said(done.stderr)}")
        found = dict(zip(_REPLIES, labels, strict=True))
        cut = {name: REMEDY in (row["error"] or "") for name, row in found.items()}
        seen.extend(f"{name} reply: {found[name]['error'] if cut[name] else 'read whole'}" for name in found)
        expect(cut["long"] and found["long"]["label"] is None, "The cut went unnoticed.")
        expect(not cut["short"], "A reply that fits was taken for cut.")
        expect(done.returncode == 3, "With half of the replies unjudged, it should exit with 3.")
