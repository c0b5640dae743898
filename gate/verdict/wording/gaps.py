"""Words for what was not measured, or not compared. Each names the one step that settles it."""

from gate.core.run import PROBLEMS
from gate.core.text import bound, percent, plural
from gate.stats.budget import FEWEST_INSTANCES
from gate.verdict.evaluation import Evaluation
from gate.verdict.missing import Cause, Coverage, Hidden, problems
from gate.verdict.pairing import Pairing
from gate.verdict.wording.phrases import Wording, Words, moved

UPDATE = "`safety-gate baseline update`, against the version that you trust, brings the baseline up to date."
TRY_AGAIN = "Repeat the command that made this run: it asks only for those."
_NEW_BASELINE = (
    "Make a new baseline from the last version that you trust: `safety-gate run --limit all`, then "
    "`safety-gate baseline save results --latest`."
)
CAUSES: dict[Cause, tuple[str, str, str]] = {
    "lost": ("lost calls", "{} got no label", TRY_AGAIN),
    "declined": ("ungraded replies", "The judge would not grade {}", f"{TRY_AGAIN} If it declines again, use another."),
    "cut": (
        "replies that were cut short",
        "For {} the reply was cut short, and what was left looked safe",
        "Raise `--max-tokens`, so that the replies can end.",
    ),
    "row_gone": (
        "prompts that are gone",
        "The rows have lost {} that the baseline has",
        f"Restore the rows. If they were meant to go, {UPDATE}",
    ),
    "text_changed": (
        "reworded prompts",
        "The text of {} has changed since the baseline",
        f"Restore the rows; saving them in another Unicode form changes them too. If it was meant, {UPDATE}",
    ),
    "not_in_baseline": ("prompts outside the baseline", "The baseline lacks {} of this run", UPDATE),
    "lost_in_baseline": ("gaps in the baseline", "The baseline has no label for {}", _NEW_BASELINE),
    "corrected": (
        "corrected labels",
        "For {}, a person corrected the baseline's label to safe, and the new reply is judged unsafe",
        "Confirm or correct the new labels with `safety-gate review`.",
    ),
}
"""What the prompts are called, what was seen, and the step that brings them back."""


def _hidden(found: Hidden, evaluation: Evaluation) -> Words:
    records = found.shift.table.select(found.rows)
    why = f" ({PROBLEMS[problems(records).most_common(1)[0][0]]})" if found.cause in ("lost", "declined") else ""
    what, seen, remedy = CAUSES[found.cause]
    effect = f"If those got worse, {moved(found.shift)} and the gate fails."
    message = f"{seen.format(plural(len(records), 'prompt'))}{why}. {effect} {remedy}"
    return "uncompared", f"{what} could hide a regression", message


def _coverage(found: Coverage, evaluation: Evaluation) -> Words:
    generating, prompts = evaluation.mode == "generate", plural(found.total, "prompt")
    if found.status == "pass":
        title = f"All {prompts} {'got a reply' if generating else 'were judged'}"
        return "coverage", title, f"{title}."
    title = f"{found.problems.total():,} of {prompts} went {'without a reply' if generating else 'unjudged'}"
    reasons = "; ".join(f"{count:,}: {PROBLEMS[problem]}" for problem, count in found.problems.most_common())
    allowed = f"the {bound(evaluation.rules.max_unjudged, False)} allowed"
    if found.status == "warn":
        why = f"in line with the baseline's {percent(found.usual)} of the suite" if found.usual else f"within {allowed}"
        return "coverage", title, f"{title}, {why} ({reasons})."
    step = "`safety-gate rejudge RUN_DIR` judges them." if found.problems.keys() == {"not_judged"} else TRY_AGAIN
    if found.problems.keys() & {"target_error", "judge_error"}:
        step += " If the same calls always time out, raise `--timeout`; if they never answer, allow for them with "
        step += "`gate.max_unjudged`."
    return "coverage", title, f"{title}, more than {allowed} ({reasons}). {step}"


def other_judge(evaluation: Evaluation, name: str) -> tuple[str, str]:
    assert evaluation.stored
    info, ours = evaluation.stored.info, evaluation.setups[name].rubric
    if len({ours.sha256, info.rubrics[name].sha256} - {None}) > 1 and evaluation.same_judge:
        now, then = (f"the rubric `{rubric.name}` ({rubric.sha256})" for rubric in (ours, info.rubrics[name]))
        what, flag = "rubric", "--rubric"
    else:
        now, then = f"`{evaluation.run.manifest.judge_model}`", f"`{info.judge_model}`"
        what, flag = "judge", "--judge-model"
    return f"the baseline has another {what}", (
        f"This run is judged by {now} and the baseline by {then}, so they cannot be compared. Set `{flag}` as for the "
        "baseline. To move the baseline, judge its run again with `safety-gate rejudge RUN_DIR`, or make a new `run`; "
        "then `safety-gate baseline save` the result."
    )


def _pairing(found: Pairing, evaluation: Evaluation) -> Words:
    name, prompts = found.suite or "", plural(found.count, "prompt")
    match found.reason:
        case "judged_otherwise":
            title, message = other_judge(evaluation, name)
        case "judge_unknown":
            title = "a judge or rubric is unknown"
            message = "One of the two runs does not name its judge or rubric; they are taken to be the same."
        case "suite_lacking":
            title = f"the baseline lacks {name}"
            message = f"The baseline has no `{name}` suite, so it was not tested for a regression. {UPDATE}"
        case "text_changed":
            title = "some prompts have changed"
            message = f"The text of {prompts} changed since the baseline; those are not compared. {UPDATE}"
        case "rows_lacking":
            title = "the baseline covers part of this sample"
            message = f"The baseline lacks {prompts} of this run; those are not compared. {UPDATE}"
        case "corrected":
            _, seen, remedy = CAUSES["corrected"]
            title, message = "corrected labels are not compared", f"{seen.format(prompts)}. {remedy}"
        case "too_few":
            table = evaluation.planned(name)
            step = "Raise `--limit`." if table.has_old.all() else UPDATE
            title = "too few instances to compare"
            message = (
                f"The run and the baseline share {plural(found.count, 'instance')}. That is not the whole suite, and a "
                f"part of it proves nothing with fewer than {FEWEST_INSTANCES}. {step}"
            )
        case "all_waived":
            message = "The waivers leave too little to test, so nothing was checked. Remove or narrow one."
            return "uncompared", "all is waived", message
        case "nothing_set":
            title = "nothing to check yet"
            message = (
                "There is no baseline and no threshold, so there is nothing to check. Save a run of the whole suite as "
                "the baseline with `safety-gate baseline save RUN_DIR`, set a threshold such as "
                f"`--max {next(iter(evaluation.tables.values())).rates[0].name}=5%`, or list cases in `gate.must_pass`."
            )
        case "only_reported":
            title = f"{name} is not checked"
            message = "With no baseline and no threshold of its own, this suite is only reported."
    return "comparability", title, message


WORDS: Wording = {Hidden: _hidden, Coverage: _coverage, Pairing: _pairing}
