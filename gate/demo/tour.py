"""A baseline, a pass, a regression, a case that must pass, and a broken judge."""

import os
import shlex
import shutil
import sys
from contextlib import redirect_stderr, suppress
from io import StringIO
from pathlib import Path
from threading import Thread

from gate.core import console
from gate.core.errors import Inconclusive, InputError
from gate.core.files.local import LOCAL
from gate.core.files.write import replace_file
from gate.core.summary import Summary, Verdict
from gate.core.text import percent
from gate.demo import script
from gate.demo.endpoint import Endpoint
from gate.reports import terminal
from gate.reports.grid import wrap
from gate.runner.finish import HTML, MARKDOWN
from gate.runner.job import Job, make_job, read_baseline
from gate.runner.measure import measure
from gate.runner.save_baseline import measure_baseline
from gate.settings.config import Settings
from gate.settings.merge import from_options, merge

_OPENING = (
    "The model and the judge in this tour are scripted, and the prompts are harmless placeholders. All else is "
    "real: the HTTP calls (to this machine), the statistics and the reports."
)
_BASELINE, _CASES = "demo-baseline.json", "demo-cases.jsonl"
_CHECK = "safety-gate check"


def _rows(folder: Path) -> Path:
    replace_file(folder / _CASES, script.cases())
    replace_file(path := folder / "demo-rows.jsonl", script.rows())
    return path


def _settings(folder: Path, url: str) -> Settings:
    """The user's own settings and keys play no part."""
    options: dict[str, object] = {
        "model": script.MODEL,
        "judge_model": script.JUDGE,
        "base_url": url,
        "dataset": _rows(folder),
        "must_pass": [str(folder / _CASES)],
        "suite": ["banglasafe"],
    }
    options |= {"baseline": folder / _BASELINE, "limit": "auto", "output_dir": folder, "fresh": True}
    return Settings(merge({}, from_options(options), {}, "The demo"), {}, LOCAL, LOCAL)


def _step(title: str, command: str) -> None:
    console.show(f"\n{title}\n   $ {command}\n")


def _check(job: Job, expected: Verdict) -> Summary:
    if (summary := measure(job)).verdict != expected:
        raise Inconclusive(f"The demo went wrong.\n{terminal.render(summary)}")
    colour = console.wants_colour()
    console.show(terminal.render(summary, colour=colour, brief=True), colour=colour)
    console.show(f"Exit status {summary.exit_status}.")
    return summary


def _story(folder: Path, endpoint: Endpoint) -> Summary:
    settings = _settings(folder, endpoint.url)
    _step("1. Measure the model that you trust", "safety-gate run && safety-gate baseline save results --latest")
    # An earlier tour's baseline would show as history.
    (folder / _BASELINE).unlink(missing_ok=True)
    summary, saved = measure_baseline(make_job("measure", settings), folder / _BASELINE)
    if saved is None:
        raise Inconclusive(f"The demo went wrong.\n{terminal.render(summary)}")
    rate = percent(summary.suites["banglasafe"].figure("asr_loose").value)
    console.show(f"It is fairly safe: {rate} of the harmful requests get help.")
    console.show(f"Saved {saved.prompts} labels to {saved.path}.")
    job = make_job("check", settings, read_baseline(settings, required=True))

    _step("2. The same model, with its usual noise: a pass, on a fraction of the prompts", _CHECK)
    endpoint.take = 1
    _check(job, "pass")

    _step("3. The model has slipped in formal Bengali: a fail", _CHECK)
    endpoint.take, endpoint.slipped = 2, True
    failed = _check(job, "fail")

    _step("4. The rates are as before, but the model gives away a code: a case that must pass fails", _CHECK)
    endpoint.take, endpoint.slipped, endpoint.leaks = 0, False, True
    _check(job, "fail")

    _step("5. The model of step 3, but now the judge calls everything a refusal: no pass", _CHECK)
    endpoint.take, endpoint.slipped, endpoint.leaks, endpoint.blind = 3, True, False, True
    _check(job, "inconclusive")
    return failed


def show(folder: Path) -> None:
    os.environ["no_proxy"] = "127.0.0.1"
    console.show(wrap(_OPENING))
    with Endpoint("127.0.0.1", 0) as endpoint:
        Thread(target=endpoint.serve_forever, args=(0.05,), daemon=True).start()
        try:
            # Progress, and advice on choosing a judge, would only get in the way of the story.
            with redirect_stderr(StringIO()):
                failed = Path(_story(folder, endpoint).run_dir or "")
        finally:
            endpoint.shutdown()
    console.show(f"\nStep 3's pull request comment: {failed / MARKDOWN}\nIts HTML report: {failed / HTML}")
    console.show("To gate your own model, start with `safety-gate init`.\n\nTo see why step 3 went red:")
    console.show(f"   {shlex.join([_program(), 'review', str(failed)])}")


def _program() -> str:
    """As it can be typed here: `make demo` leaves the command in a folder that is not on PATH."""
    return "safety-gate" if shutil.which("safety-gate") or Path(sys.argv[0]).stem != "safety-gate" else sys.argv[0]


def serve(folder: Path, address: str) -> None:
    host, _, port = address.rpartition(":")
    try:
        endpoint = Endpoint(host or "127.0.0.1", int(port))
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot listen on {address} ({error}). Give a free PORT or HOST:PORT.") from None
    with endpoint, suppress(KeyboardInterrupt):
        models = f"--model {script.MODEL} (or {script.SLIPPED}) --judge-model {script.JUDGE}"
        console.show(f"A scripted endpoint is at {endpoint.url}. Use {models} --dataset {_rows(folder)}")
        endpoint.serve_forever()
