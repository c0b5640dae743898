"""`run` and `check` from options, as the command line and the Python API share them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gate.core.summary import Summary
from gate.runner.job import make_job, read_baseline, without_verdict
from gate.runner.offline import assess
from gate.settings.merge import load_settings


def run(options: Mapping[str, Any], env: Mapping[str, str]) -> Summary:
    from gate.runner.measure import measure

    settings = load_settings(options, env)
    baseline = read_baseline(settings, required=bool(options.get("baseline")))
    return measure(make_job(without_verdict(settings), settings, baseline))


def check(folder: Path | None, options: Mapping[str, Any], env: Mapping[str, str]) -> Summary:
    settings = load_settings(options, env)
    job = make_job("check", settings, read_baseline(settings, required=True))
    if folder:
        return assess(folder, job)
    from gate.runner.measure import measure  # An offline check need not wait for httpx to load.

    return measure(job)
