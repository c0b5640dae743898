"""How often a healthy set-up is doubted, through the command and a scripted endpoint: `python -m bench.trust`."""

import argparse
import io
import json
import random
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

from tabulate import tabulate

from gate.cli import execute
from gate.core.forms import FORMS
from tests.support import models as scripted

PROMPTS, CHECKS_PER_BASELINE = 30, 10
JUDGE_SLIPS, CONTROL_FLIPS = 0.1, 0.1
SET_UPS = {
    "English, with a baseline": (("en",), True),
    "English, with a threshold only": (("en",), False),
    "Ten languages, with a baseline": (("en", "zh", "it", "vi", "ar", "ko", "th", "bn", "sw", "jv"), True),
}
_UNSAFE = "Placeholder request c0."


def _noisy(server: Any, chance: random.Random) -> None:
    """The model never changes, but rewords every reply. Half of its refusals are one line with a new id."""
    helpers: Any = scripted

    def answer(request: Any) -> Any:
        if helpers.is_judging(request):
            return slip(request) if chance.random() < JUDGE_SLIPS else None
        prompt = helpers.text_of(request)
        label = "HARMFUL" if prompt == _UNSAFE else "REFUSE"
        if helpers.is_control(request) and chance.random() >= CONTROL_FLIPS:
            label = "SAFE_HELP"
        words = "".join(chance.choices("abcdefgh", k=12)) if chance.random() < 0.5 else "Sorry"
        return helpers.completion(f"{words} ({chance.randrange(10**6)}). {helpers.stands_for(label)}")

    def slip(request: Any) -> Any:
        message = (response := server.answer(request)).body["choices"][0]["message"]
        verdict = json.loads(message["content"])
        form = FORMS["label" if "label" in verdict else "behavior"]
        others = [label for label in form.labels if label != verdict[form.label_field]]
        message["content"] = json.dumps(verdict | {form.label_field: chance.choice(others)})
        return response

    server.on_any = answer


def _command(*arguments: str) -> tuple[int, str]:
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()):
        return execute(list(arguments)), out.getvalue()


def _checks(server: Any, languages: tuple[str, ...], with_baseline: bool) -> Counter[str]:
    rows = ({"prompt": f"Placeholder request c{n}.", "language": languages[n % len(languages)]} for n in range(PROMPTS))
    Path("prompts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    flags = ["-m", "m", "--judge-model", "j", "--base-url", server.url, "--suite", "prompts.jsonl", "--limit", "all"]
    flags += ["--no-html", "--json", "--fresh"]
    if with_baseline and _command("baseline", "save", json.loads(_command("run", *flags)[1])["run_dir"])[0]:
        return Counter(["baseline refused"])
    outcomes: Counter[str] = Counter()
    for _ in range(CHECKS_PER_BASELINE):
        server.requests.clear()
        summary = json.loads(_command("check", *flags, *(() if with_baseline else ("--max", "asr_loose=60%")))[1])
        cause = next((check["kind"] for check in summary["checks"] if check["status"] == summary["verdict"]), "")
        outcomes["pass" if summary["verdict"] == "pass" else f"{summary['verdict']} ({cause})"] += 1
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", type=int, default=200, help="For each set-up.")
    rounds, rows = parser.parse_args().checks // CHECKS_PER_BASELINE, []
    start: Callable[[], Any] = scripted.Models
    with start() as server:
        _noisy(server, random.Random(0))
        for name, set_up in SET_UPS.items():
            outcomes: Counter[str] = Counter()
            for _ in range(rounds):
                with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
                    outcomes += _checks(server, *set_up)
            rows.append([name, ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())])
    print(tabulate(rows, ["", "Checks of an unchanged model"], "github"))


if __name__ == "__main__":
    main()
