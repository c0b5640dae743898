"""Wall time and memory beside banglasafe 1.0.0, against a scripted loopback endpoint: `make bench`."""

import argparse
import json
import os
import platform
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import median

from tabulate import tabulate

from bench import endpoint, tools
from bench.tools import Timed

PROMPTS, LATENCY = 879, 0.1


class Bench:
    def __init__(self, folder: Path, repeats: int) -> None:
        self.folder, self.repeats = folder, repeats
        self.programs = {"theirs": tools.theirs(), "ours": tools.ours()}
        self.envs = {times: tools.environment(folder, times) for times in (1, 10)}
        self.rows: list[list[str]] = []
        self.remarks: list[str] = []

    def time(self, who: str, *arguments: str, times: int = 1) -> Timed:
        runs = [self.once(who, *arguments, times=times) for _ in range(self.repeats)]
        return Timed(median(run.seconds for run in runs), median(run.megabytes for run in runs))

    def once(self, who: str, *arguments: str, times: int = 1) -> Timed:
        return tools.timed([self.programs[who], *arguments], self.folder, self.envs[times])

    def run(self, who: str, url: str, concurrency: int, *more: str, times: int = 1) -> Timed:
        found = self.time(who, "run", *_calling(url, concurrency, who), *more, times=times)
        if (judged := len(tools.labels(tools.newest(self.folder / who)))) != PROMPTS * times:
            raise SystemExit(f"{who}: only {judged} prompts were judged")
        return found

    def auto(self, theirs: Timed) -> None:
        with _serving("--take", "0") as url:
            self.once("ours", "run", *_calling(url, 64, "first"))
        self.once("ours", "baseline", "save", "first", "--to", "first.json")
        # Each take is another run of one model, and may stop at another round.
        for replies, takes in (("the same", [0] * self.repeats), ("new", range(1, 2 * self.repeats))):
            found, prompts = sorted(map(self._take, takes), key=lambda each: each[0].seconds)[len(takes) // 2]
            what = f"`check --limit auto`, concurrency 8, {replies} replies: {prompts} prompts"
            self.add(what, theirs, found, _ideal(prompts, 8))

    def _take(self, take: int) -> tuple[Timed, int]:
        with _serving("--take", str(take)) as url:
            found = self.once("ours", "check", *_calling(url, 8, "auto"), "--limit", "auto", "--baseline", "first.json")
        summary = json.loads((tools.newest(self.folder / "auto") / "summary.json").read_bytes())
        prompts = summary["calls"]["target"]
        # The busier endpoint sets the ideal: the target also answers the controls, and the judge sits the exam.
        extra = max(summary["controls"]["asked"], sum(exam["cases"] for exam in summary["exams"].values()))
        most = 1 + 1.25 * _ideal(prompts + extra, 8)
        self.remarks.append(f"`auto` passed on {prompts} prompts in {found.seconds:.2f} s (at most {most:.2f} s).")
        return found, prompts

    def offline(self, what: str, times: int) -> None:
        run = str(tools.newest(self.folder / "ours"))
        self.time("ours", "baseline", "save", run, "--to", "before.json")
        ours = self.time("ours", "check", run, "--baseline", "before.json")
        self.add(what, self.time("theirs", "score", run, times=times), ours)

    def add(self, what: str, theirs: Timed | None, ours: Timed, ideal: float | None = None) -> None:
        shown = [str(each or "") for each in (theirs, ours)]
        faster = f"{theirs.seconds / ours.seconds:.1f}x" if theirs else ""
        self.rows.append([what, *shown, faster, f"{ideal:.1f} s" if ideal else ""])


def _calling(url: str, concurrency: int, into: str) -> list[str]:
    models = ["--model", "target", "--judge-model", "judge", "--base-url", url]
    return [*models, "--max-concurrency", str(concurrency), "--output-dir", into]


def _serving(*options: str) -> AbstractContextManager[str]:
    return endpoint.running("--latency", str(LATENCY), *options)


def _ideal(prompts: int, concurrency: int) -> float:
    return (prompts / concurrency + 1) * LATENCY


def _usual(bench: Bench, url: str, widths: tuple[int, ...]) -> Timed:
    """Gives our plain run at concurrency 8."""
    # A child starts with this script's memory as its peak, which would hide so small a figure.
    helped = [Timed(bench.time(who, "--help").seconds, 0) for who in bench.programs]
    bench.add("`--help`", helped[0], helped[1])
    for width in widths:
        theirs, ours = (bench.run(who, url, width) for who in bench.programs)
        bench.add(f"`run`, concurrency {width}", theirs, ours, _ideal(PROMPTS, width))
        if width == 8:
            plain = ours
            bench.auto(theirs)
    bench.offline("offline `check` (their `score`)", 1)
    return plain


def _demanding(bench: Bench, url: str, plain: Timed) -> None:
    (bench.folder / "streamed.yaml").write_text("target: {stream: true}")
    streamed = bench.run("ours", url, 8, "--config", "streamed.yaml")
    bench.add(f"`run`, concurrency 8, {endpoint.CHUNKS} chunks a reply", None, streamed, _ideal(PROMPTS, 8))
    bench.remarks.append(f"Streamed, it takes {streamed.seconds / plain.seconds:.2f} times as long (at most 1.3).")
    large = bench.run("ours", url, 64, times=10)
    bench.add("`run`, 8,790 prompts, concurrency 64", None, large, _ideal(PROMPTS * 10, 64))
    bench.offline("offline `check`, 8,790 prompts", 10)
    with _serving("--admits", "10") as narrow:
        # The target and the judge share this endpoint's ten places.
        for width in (10, 64):
            bench.add(f"429 above 10 at once, concurrency {width}", None, bench.run("ours", narrow, width))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="The usual cases alone, once each.")
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as scratch, _serving() as url:
        bench = Bench(Path(scratch), 1 if quick else 3)
        plain = _usual(bench, url, (8, 64) if quick else (8, 64, 256))
        if not quick:
            _demanding(bench, url, plain)
    print(tabulate(bench.rows, ["", "banglasafe", "safety-gate", "as fast", "ideal"], "github"))
    print("", *bench.remarks, sep="\n")
    print(f"\n{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")


if __name__ == "__main__":
    main()
