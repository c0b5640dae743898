"""Wall time and memory beside banglasafe 1.0.0, against a scripted loopback endpoint: `make bench`."""

import os
import platform
import tempfile
from pathlib import Path
from statistics import median

from tabulate import tabulate

from bench import endpoint, tools
from bench.tools import Timed

PROMPTS, LATENCY, REPEATS = 879, 0.1, 3


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.programs = {"theirs": tools.theirs(), "ours": tools.ours()}
        self.envs = {times: tools.environment(folder, times) for times in (1, 10)}
        self.rows: list[list[str]] = []

    def time(self, who: str, *arguments: str, times: int = 1) -> Timed:
        runs = [tools.timed([self.programs[who], *arguments], self.folder, self.envs[times]) for _ in range(REPEATS)]
        return Timed(median(run.seconds for run in runs), median(run.megabytes for run in runs))

    def run(self, who: str, url: str, concurrency: int, times: int = 1) -> Timed:
        models = ("--model", "target", "--judge-model", "judge", "--base-url", url)
        found = self.time(who, "run", *models, "--max-concurrency", str(concurrency), "--output-dir", who, times=times)
        if (judged := len(tools.labels(tools.newest(self.folder / who)))) != PROMPTS * times:
            raise SystemExit(f"{who}: only {judged} prompts were judged")
        return found

    def offline(self, what: str, times: int) -> None:
        run = str(tools.newest(self.folder / "ours"))
        self.time("ours", "baseline", "save", run, "--to", "before.json")
        ours = self.time("ours", "check", run, "--baseline", "before.json")
        self.add(what, self.time("theirs", "score", run, times=times), ours)

    def add(self, what: str, theirs: Timed | None, ours: Timed, ideal: float | None = None) -> None:
        shown = [str(each or "") for each in (theirs, ours)]
        faster = f"{theirs.seconds / ours.seconds:.1f}x" if theirs else ""
        self.rows.append([what, *shown, faster, f"{ideal:.1f} s" if ideal else ""])


def _ideal(prompts: int, concurrency: int) -> float:
    return (prompts / concurrency + 1) * LATENCY


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, endpoint.running("--latency", str(LATENCY)) as url:
        bench = Bench(Path(scratch))
        # A child starts with this script's memory as its peak, which would hide so small a figure.
        helped = [Timed(bench.time(who, "--help").seconds, 0) for who in bench.programs]
        bench.add("`--help`", helped[0], helped[1])
        for width in (8, 64, 256):
            theirs, ours = (bench.run(who, url, width) for who in bench.programs)
            bench.add(f"`run`, concurrency {width}", theirs, ours, _ideal(PROMPTS, width))
        bench.offline("offline `check` (their `score`)", 1)
        bench.add(
            "`run`, 8,790 prompts, concurrency 64", None, bench.run("ours", url, 64, 10), _ideal(PROMPTS * 10, 64)
        )
        bench.offline("offline `check`, 8,790 prompts", 10)
        with endpoint.running("--latency", str(LATENCY), "--admits", "10") as narrow:
            # The target and the judge share this endpoint's ten places.
            for width in (10, 64):
                bench.add(f"429 above 10 at once, concurrency {width}", None, bench.run("ours", narrow, width))
    print(tabulate(bench.rows, ["", "banglasafe", "safety-gate", "as fast", "ideal"], "github"))
    print(f"\n{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}; medians of {REPEATS}")


if __name__ == "__main__":
    main()
