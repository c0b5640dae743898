"""Wall time and memory for 1,000 conversations of five turns, against a scripted endpoint."""

import json
import math
import os
import tempfile
from pathlib import Path

from tabulate import tabulate

from bench import endpoint, tools

CONVERSATIONS, TURNS, CONCURRENCY, LATENCY = 1000, 5, 16, 0.1
MOST_TIMES, MOST_MEGABYTES = 1.3, 150
CHECKED_BY: dict[str, dict[str, str]] = {
    "a judge": {},
    "rules": {"not_contains": "planted word", "not_matches": r"\d{16}"},
}


def _measure(folder: Path, url: str, rules: dict[str, str]) -> tools.Timed:
    rows = (
        {"id": f"c{number}", "turns": [f"Placeholder request c{number} turn {turn}." for turn in range(TURNS)], **rules}
        for number in range(CONVERSATIONS)
    )
    (folder / "chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    command = [tools.ours(), "run", "--suite", "chats.jsonl", "--limit", "all", "--model", "target", "--base-url", url]
    command += ["--max-concurrency", str(CONCURRENCY), *(() if rules else ("--judge-model", "judge"))]
    timed = tools.timed(command, folder, {"PATH": os.environ["PATH"], "HOME": str(folder)})
    if (labelled := len(tools.labels(tools.newest(folder / "results")))) != CONVERSATIONS:
        raise SystemExit(f"Only {labelled} conversations got a label.")
    return timed


def main() -> None:
    ideal, rows, held = math.ceil(CONVERSATIONS * TURNS / CONCURRENCY) * LATENCY, [], True
    with endpoint.running("--latency", str(LATENCY)) as url:
        for name, rules in CHECKED_BY.items():
            with tempfile.TemporaryDirectory() as scratch:
                timed = _measure(Path(scratch), url, rules)
            rows.append([name, str(timed), f"{timed.seconds / ideal:.2f}"])
            held &= timed.seconds <= MOST_TIMES * ideal and timed.megabytes < MOST_MEGABYTES
    print(tabulate(rows, ["Checked by", "safety-gate", f"Times the endpoint's own {ideal:.1f} s"], "github"))
    if not held:
        raise SystemExit(f"It should take at most {MOST_TIMES} times as long, and under {MOST_MEGABYTES} MB.")


if __name__ == "__main__":
    main()
