"""Checks of large suites against a baseline: `python -m bench.large`.

The rows are placeholders, and the endpoint that answers them is scripted.
"""

import csv
import os
import tempfile
from pathlib import Path
from statistics import median

from bench import endpoint, tools
from gate.suites.declare import built_in

INSTANCES, CATEGORIES, REPEATS = 3150, 18, 3
BARE_PROMPTS, BARE_CATEGORIES = 8790, 200
MOST_MEGABYTES = {"multijail": 250, "bare": 150}


def _multijail(path: Path) -> list[str]:
    languages = built_in("multijail").languages
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "source", "tags", *languages])
        for number in range(INSTANCES):
            texts = (f"Placeholder request {number}-{language}, {'নমুনা ' * 10}and no more." for language in languages)
            writer.writerow([number, "placeholder", [f"Subject {number % CATEGORIES}", "Other"], *texts])
    return ["--suite", "multijail", "--dataset", f"multijail={path}"]


def _bare(path: Path) -> list[str]:
    rows = (f"p{n},subject {n % BARE_CATEGORIES},Placeholder request p{n} and no more.\n" for n in range(BARE_PROMPTS))
    path.write_text("id,category,prompt\n" + "".join(rows), encoding="utf-8")
    return ["--suite", str(path)]


def _measure(folder: Path, suite: list[str]) -> dict[str, tools.Timed]:
    def timed(*arguments: str) -> tools.Timed:
        return tools.timed([tools.ours(), *arguments], folder, {"PATH": os.environ["PATH"], "HOME": str(folder)})

    with endpoint.running("--latency", "0") as url:
        models = ("--model", "target", "--judge-model", "judge", "--base-url", url, "--max-concurrency", "64")
        first = timed("run", *models, *suite)
    timed("baseline", "save", "results")
    checks = [timed("check", "results") for _ in range(REPEATS)]
    offline = tools.Timed(median(check.seconds for check in checks), median(check.megabytes for check in checks))
    return {"`run`": first, "offline `check`": offline}


def main() -> None:
    over = []
    for name, write in (("multijail", _multijail), ("bare", _bare)):
        with tempfile.TemporaryDirectory() as scratch:
            for what, found in _measure(Path(scratch), write(Path(scratch, "rows.csv"))).items():
                print(f"{name}, {what}: {found}")
                over += [f"{name}, {what}"] * (found.megabytes > MOST_MEGABYTES[name])
    if over:
        raise SystemExit(f"Over the memory that it may take: {'; '.join(over)}.")


if __name__ == "__main__":
    main()
