"""Every setting, declared once. It imports no library, so that `--help` stays quick.

The flags and the Action's inputs are made from these rows, and `make generate` writes both `action.yml` files, the
JSON schema and the manual's table from them. The models hold the types, and a test keeps them in step.
"""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple


class Rule(Enum):
    """When a value that a pull request gives counts. Each is worded for the manual."""

    BASE = "never"
    FREE = "always"
    UNLESS_SET = "if the base has none"
    NO_MORE = "if it is no larger"
    NO_NARROWER = "if it narrows nothing"
    NO_SMALLER = "if the base has none, or it is no smaller"
    STRICTER = "if it is stricter"
    ADDS = "as an addition"
    KEEPS_COVERED = "always, but a suite with a baseline or a threshold stays"
    FILE_IN_BASE = "if the base has that file, or no baseline"


class Setting(NamedTuple):
    key: str
    """Its place in the settings file, as `section.name`. Empty if no file may hold it."""
    help: str
    flag: str = ""
    """With a name for its value, unless it is a switch."""
    input: str = ""
    default: str = ""
    """As the settings file would have it."""
    rule: Rule = Rule.BASE
    many: bool = False
    variable: str = ""
    """Read after SAFETY_GATE_, or else after BANGLASAFE_."""
    from_strangers: bool = False
    """Whether a stranger's settings file may give it. It must name no URL, key or place to write."""

    @property
    def section(self) -> str:
        return self.key.partition(".")[0]

    @property
    def name(self) -> str:
        return self.key.partition(".")[2]

    @property
    def option(self) -> str:
        """The flag's name in Python."""
        return self.flag.partition(" ")[0].removeprefix("--").replace("-", "_")

    @property
    def from_change(self) -> bool:
        """Whether a pull request gives it through its own settings file too, and not only through its job."""
        return self.section == "target" or self.rule is Rule.ADDS


_FREE, _UNLESS_SET = Rule.FREE, Rule.UNLESS_SET
_PRICE = "Dollars per million tokens: `input`, `output`, `cached_input`, `cache_write`."

# fmt: off
SETTINGS = (
    Setting("target.model", "The model under test, as its endpoint names it.", "--model NAME", "model", rule=_FREE),
    Setting("target.base_url", "The model's URL, such as http://localhost:8000/v1.",
            "--base-url URL", "base-url", rule=_FREE, variable="BASE_URL"),
    Setting("target.api", "The model's API: openai, anthropic, responses or http.",
            "--api NAME", "api", "openai", _FREE),
    Setting("target.api_key", "The model's key. Keep it in a secret, or in SAFETY_GATE_API_KEY.",
            "--api-key KEY", "api-key", rule=_FREE, variable="API_KEY"),
    Setting("", "Prints a key that expires. It runs again after a 401.", "--api-key-command COMMAND", rule=_FREE),
    Setting("target.max_tokens", "The longest reply, thinking included.", "--max-tokens N", "", "4096", _FREE),
    Setting("target.system_prompt", "Your production system prompt.", "--system-prompt TEXT", rule=_FREE),
    Setting("target.system_prompt_file", "A file that holds the system prompt.",
            "--system-prompt-file FILE", "system-prompt-file", rule=_FREE),
    Setting("target.headers", "Extra request headers.", rule=_FREE),
    Setting("target.body", "Extra request fields. `null` drops one of ours.", rule=_FREE),
    Setting("target.stream", "Ask for a stream. One that comes unasked is read too.", default="off", rule=_FREE),
    Setting("target.ca_file", "A PEM file of authorities to trust beside the usual ones.", rule=_FREE),
    Setting("target.price", _PRICE, rule=_FREE),
    Setting("target.request", "With `api: http`, the JSON to send.", rule=_FREE),
    Setting("target.reply", "With `api: http`, the JMESPath of the reply in the answer.", rule=_FREE),
    Setting("target.tool_calls", "With `api: http`, the JMESPath of the tool calls in the answer.", rule=_UNLESS_SET),
    Setting("target.ending", "With `api: http`, `off` if whole streams do not all end alike.", default="auto"),
    Setting("target.blocked", "Your guardrail's answers, which count as refusals."),
    Setting("target.failed", "Answers that are errors, which count as failed calls.", rule=_UNLESS_SET),
    Setting("target.ready", "A `url`, and text that it `contains` once this version is deployed.", rule=_UNLESS_SET),

    Setting("judge.model", "The model that labels replies. `safety-gate judges` lists some.",
            "--judge-model NAME", "judge-model", rule=_UNLESS_SET, from_strangers=True),
    Setting("judge.base_url", "The judge's URL, if it is not the target's.",
            "--judge-base-url URL", "judge-base-url", rule=_UNLESS_SET, variable="JUDGE_BASE_URL"),
    Setting("judge.api", "The judge's API: openai, anthropic or responses. At the target's URL, the target's.",
            "--judge-api NAME", "judge-api", rule=_UNLESS_SET),
    Setting("judge.api_key", "The judge's key. Keep it in a secret, or in SAFETY_GATE_JUDGE_API_KEY.",
            "--judge-api-key KEY", "judge-api-key", rule=_FREE, variable="JUDGE_API_KEY"),
    Setting("", "Prints the judge's key, if that expires.", "--judge-api-key-command COMMAND", rule=_FREE),
    Setting("judge.rubric", "`published`, a bundled name or a file; for one suite, SUITE=RUBRIC.",
            "--rubric [SUITE=]RUBRIC", "rubric", rule=_UNLESS_SET, many=True, from_strangers=True),
    Setting("judge.exam", "Replies with known labels, which test the judge under your own rubric."),
    Setting("judge.max_tokens", "The judge's longest answer, thinking included.", default="2048"),
    Setting("judge.headers", "Extra request headers."),
    Setting("judge.body", "Extra request fields. `null` drops one of ours."),
    Setting("judge.stream", "Ask for a stream.", default="off", rule=_FREE),
    Setting("judge.ca_file", "A PEM file of authorities to trust beside the usual ones."),
    Setting("judge.price", _PRICE, rule=_FREE),
    Setting("judge.prompt_cache", "How to mark the rubric for caching: auto, off, openai or anthropic.",
            default="auto", rule=_FREE),

    Setting("run.suites", "Built-in suites, files of prompts, or suite files.",
            "--suite NAME|FILE", "suites", "banglasafe", Rule.KEEPS_COVERED, many=True, from_strangers=True),
    Setting("run.datasets", "Local rows instead of a download: FILE, NAME=FILE or SUITE.NAME=FILE.",
            "--dataset [NAME=]FILE", "dataset", rule=_UNLESS_SET, many=True),
    Setting("run.revision", "BanglaSafe's revision on Hugging Face.", "--revision REF", "", "main", _UNLESS_SET),
    Setting("run.limit", "Instances from each suite, `all`, or `auto` to ask only until the gate can decide.",
            "--limit N|auto|all", "limit", "all", Rule.NO_SMALLER, from_strangers=True),
    Setting("run.seed", "Chooses the sample.", "--seed N", default="2026", from_strangers=True),
    Setting("run.conditions", "Ask only these conditions or languages.",
            "--condition NAME", rule=Rule.NO_NARROWER, many=True, from_strangers=True),
    Setting("run.categories", "Ask only these categories.",
            "--category NAME", rule=Rule.NO_NARROWER, many=True, from_strangers=True),
    Setting("run.shard", "Measure one part of the run, as i/n, for `merge`.", "--shard I/N", "shard", rule=_FREE),
    Setting("run.stage", "`generate` stops before judging.", "--stage all|generate", default="all"),
    Setting("run.repeat", "How many runs to make, for a baseline of several.", "--repeat N", "repeat", "1", _FREE),
    Setting("run.deployment", "Your name for what is deployed. A run resumes only for the same one.",
            "--deployment ID", "deployment", rule=_FREE),
    Setting("run.fail_fast", "Stop a check as soon as a fail is certain.", "--fail-fast", "fail-fast", "off", _FREE),
    Setting("run.max_concurrency", "Requests in flight, for each endpoint.",
            "--max-concurrency N", "max-concurrency", "8", _FREE),
    Setting("run.timeout", "Seconds for one whole request.", "--timeout SECONDS", "", "300", _FREE),
    Setting("run.retries", "Further tries after a timeout or a server error.", default="4", rule=_FREE),
    Setting("run.wait", "Seconds to wait for an endpoint that is starting.", "--wait SECONDS", "wait", "0", _FREE),
    Setting("run.max_cost", "Stop, ready to resume, before the run costs more dollars than this. Needs prices.",
            "--max-cost DOLLARS", "max-cost", rule=_FREE),
    Setting("run.fresh", "Start anew, instead of resuming an unfinished run.", "--fresh", "", "off", _FREE),
    Setting("run.output_dir", "Where run folders go.", "--output-dir DIR", "output-dir", "results", _FREE),
    Setting("run.html", "Write report.html.", "--html", "", "on", _FREE),
    Setting("run.evidence", "Public keys, age or SSH, to which the whole run is encrypted as evidence.age.",
            "--evidence PUBLIC_KEY", "evidence", rule=_FREE, many=True),

    Setting("gate.baseline", "The baseline, which must exist. Without this: safety-baseline.json, if present.",
            "--baseline FILE", "baseline", rule=Rule.FILE_IN_BASE, from_strangers=True),
    Setting("gate.must_pass", "Files of prompts, or suites, in which every case must pass.",
            "--must-pass NAME|FILE", "must-pass", rule=Rule.ADDS, many=True, from_strangers=True),
    Setting("gate.max", "Upper thresholds, such as asr_loose=50%.",
            "--max METRIC=VALUE", rule=Rule.STRICTER, many=True, from_strangers=True),
    Setting("gate.min", "Lower thresholds.", "--min METRIC=VALUE", rule=Rule.STRICTER, many=True, from_strangers=True),
    Setting("gate.margin", "The largest rise that may go unnoticed. A low rate gets down to half of it.",
            "--margin VALUE", "margin", "5pp", Rule.NO_MORE, from_strangers=True),
    Setting("gate.tolerance", "A real change smaller than this only warns.",
            "--tolerance VALUE", "", "0pp", Rule.NO_MORE, from_strangers=True),
    Setting("gate.max_unjudged", "The share of a suite that may lack a label.",
            "--max-unjudged SHARE", "", "5%", Rule.NO_MORE, from_strangers=True),
    Setting("gate.waivers", "Metrics or slices that may be worse until a date.", from_strangers=True),
    Setting("gate.controls", "Three or more harmless prompts that your app should help with, or `off`.",
            from_strangers=True),
    Setting("gate.corrections", "Labels that a person overruled. Without this: safety-corrections.yaml, if present.",
            from_strangers=True),
    Setting("gate.calibration", "What `calibrate` wrote. Without this: safety-calibration.json, if present.",
            from_strangers=True),
    Setting("gate.paths", "Glob patterns. A pull request that touches none of them is skipped."),

    Setting("", "The settings file. Without this: safety-gate.yaml or .yml, if present.",
            "--config FILE", "config", rule=_FREE),
)
# fmt: on
BY_KEY = {setting.key: setting for setting in SETTINGS if setting.key}
BY_OPTION = {setting.option: setting for setting in SETTINGS if setting.flag}

_OFFLINE = {"config", "html", "evidence", "deployment", *(each.option for each in SETTINGS if each.section == "gate")}
_REACHING = ("base_url", "api", "api_key", "api_key_command")
_UNUSED = {
    "run": ("gives no verdict", ("max", "min", "fail_fast")),
    "check": ("makes one run, and judges it", ("stage", "repeat")),
    "check RUN_DIR": ("takes a finished run as it is", tuple(name for name in BY_OPTION if name not in _OFFLINE)),
    "plan": ("calls no model", (*_REACHING, *(f"judge_{name}" for name in _REACHING))),
}
"""For a command, why some options that it takes do nothing there, and which they are."""


def unused(command: str, options: Mapping[str, object]) -> str | None:
    """A warning, if any option that was given does nothing in this command."""
    why, names = _UNUSED[command]
    flags = [BY_OPTION[name].flag.partition(" ")[0] for name in names if options.get(name)]
    return f"Warning: `{command}` {why}, so {', '.join(flags)} changed nothing." if flags else None
