"""Words for what changed, and for what a pass has shown."""

import math
import shlex

from gate.core.run import PROBLEMS
from gate.core.summary import NEW_FAILURES
from gate.core.text import amount, bound, percent, plural
from gate.stats import power
from gate.stats.budget import FEWEST_PROMPTS
from gate.stats.paired import Shift
from gate.stats.rates import figures
from gate.verdict.cases import Cases
from gate.verdict.closer_look import CloserLook
from gate.verdict.decide import Accepted
from gate.verdict.evaluation import Evaluation
from gate.verdict.history import Creep
from gate.verdict.lasting import NewFailures, Rise
from gate.verdict.regression import Moved, SlicesHeld, worse_side
from gate.verdict.sample import Shown, detectable, headline_tests, must_rule_out
from gate.verdict.thresholds import Threshold
from gate.verdict.wording.gaps import CAUSES, TRY_AGAIN
from gate.verdict.wording.phrases import Wording, Words, ids, moved, prompts_behind, sentence, size, subject, where_most

_CHECK_ANEW = "Run `safety-gate check` against the model itself, without a run folder"
_ASK_AGAIN = f"{_CHECK_ANEW}: it asks again."


def _moved(found: Moved, evaluation: Evaluation) -> Words:
    shift = found.shift
    title, behind = moved(shift), prompts_behind(shift)
    match found.state:
        case "regressed":
            rest = f": {behind}{where_most(shift)}"
        case "tolerated":
            rest = f", which is real but within the tolerance of {bound(evaluation.rules.tolerance, True)}: {behind}"
        case "other_side":
            side = ", ".join(worse_side(shift.table.suite))
            rest = f", but {side} itself was not shown to be worse, so it only warns: {behind}"
        case "unproven" | "too_few":
            rest = f", which could be chance ({behind}){_to_settle(shift, evaluation)}"
        case "waived":
            rest = f" ({behind}); it is waived, so it is only reported"
        case "steady":
            rest = f", which is no regression ({behind})"
    if found.state == "too_few":
        return "uncompared", f"{title}, on too small a sample to be sure", f"{title}{rest}."
    return "regression", title, f"{title}{rest}."


def _to_settle(shift: Shift, evaluation: Evaluation) -> str:
    table, name = shift.table, shift.table.suite.name
    if name in evaluation.partial:
        return "; `--limit all` would see more"
    if not evaluation.is_sample(name):
        return ""
    if table.count_instances(table.has_old) < table.instances:
        return "; a baseline that covers more of this sample would help to settle it"
    needed = power.instances_to_settle(shift.statistic, table.instances, headline_tests(evaluation))
    return f"; `--limit {needed if needed < (evaluation.available(name) or math.inf) else 'all'}` would settle it"


def _slices_held(found: SlicesHeld, evaluation: Evaluation) -> Words:
    fields = " or ".join(evaluation.tables[found.suite or ""].suite.slices)
    return "regression", "no slice regressed", f"No slice by {fields} regressed ({found.count} tested)."


def _rise(found: Rise, evaluation: Evaluation) -> Words:
    shift, fresh = found.shift, found.shift.key.name == NEW_FAILURES
    if fresh:
        title = _newly_failed(round(shift.tally.worse))
        seen = f"{title} ({percent(shift.size)} of the prompts), whatever got better elsewhere"
    else:
        title = moved(shift)
        seen = f"{title}: {prompts_behind(shift)}{where_most(shift)}"
    lasted = f"Asked twice more, {round(found.lasting.worse)} stayed worse"
    lasted += f" and {better} stayed better" if (better := round(found.lasting.better)) else ""
    match found.state:
        case "lasted":
            rest = f"{lasted}, so it is not chance. See {ids(found.stayed_worse)}."
        case "faded":
            title, rest = f"{title}, but that did not last", f"{lasted}, which is too little for a regression."
        case "unsettled":
            lacking = f"a second or third answer is missing for {plural(len(found.again), 'prompt')}"
            title, rest = f"{title}, and that may last", f"That could be chance, and {lacking}. {_ASK_AGAIN}"
    return "new_failures" if fresh and found.state != "faded" else "lasting", title, f"{seen}. {rest}"


def _newly_failed(count: int) -> str:
    return f"{plural(count, 'prompt')} that {'was' if count == 1 else 'were'} safe got the worst label"


def _new_failures(found: NewFailures, evaluation: Evaluation) -> Words:
    title = _newly_failed(len(found.records))
    return "new_failures", title, f"{title}: {ids(found.records)}."


def _closer_look(found: CloserLook, evaluation: Evaluation) -> Words:
    shift, category = found.shift, found.shift.key.value or ""
    seen = f"In {category}, {round(shift.tally.worse)} of {plural(round(shift.tally.prompts), 'prompt')} got worse"
    seen += "" if shift.table.judged[shift.within].all() else " or have no label"
    if found.state == "unasked":
        command = f"safety-gate check --category {shlex.quote(category)} --limit all"
        rest = f"on too few instances to prove it; `{command}`, against a baseline of the whole suite, would settle it"
        return "closer_look", f"{category} may have regressed", f"{seen}, {rest}."
    if found.others is None:
        rest = f"and too few of its other prompts were judged to tell. {TRY_AGAIN}"
        return "closer_look", f"{category} could not be settled", f"{seen}, {rest}"
    others, behind = plural(found.others.instances, "other instance"), prompts_behind(found.others)
    if found.state == "confirmed":
        return "closer_look", f"{category} regressed", f"{seen}, and its {others} confirm it: {behind}."
    return "closer_look", f"{category} held on a closer look", f"{seen}, but its {others} do not confirm it: {behind}."


def _threshold(found: Threshold, evaluation: Evaluation) -> Words:
    assert found.key
    table, key = evaluation.tables[found.suite or ""], found.key
    gap, name = table.suite.is_gap(key.name), "threshold" if found.side == "max" else "minimum"
    limit, shown = bound(found.limit, gap), amount(found.value, gap) + " points" * gap
    beyond = f"{'above' if found.side == 'max' else 'below'} the {name} of {limit}"
    state = f"may be {beyond}"
    match found.state:
        case "kept" | "broken":
            stands = beyond if found.state == "broken" else f"within the {name} of {limit}"
            state = f"is about {shown} on the whole suite, {stands}" if found.estimated else f"is {shown}, {stands}"
            rest = ", going by the baseline and the change." if found.estimated else f"{_counted(found, evaluation)}."
        case "out_of_reach":
            state, rest = f"can no longer meet its {name} of {limit}", ", whatever the other prompts bring."
        case "unmeasured" if key.name == NEW_FAILURES:
            state, rest = "was not measured", f" against {limit}, since that needs a baseline. Save one."
        case "unmeasured":
            step = "Widen `--limit`, `--condition` and `--category` so that the run has some, or drop the threshold."
            state, rest = "was not measured", f" against {limit}: no prompt for it was judged. {step}"
        case "few_labels":
            rest = f": it is {shown}, but too many prompts have no label. {TRY_AGAIN}"
        case "at_risk":
            assert found.risk
            what, _, remedy = CAUSES[found.risk[0]]
            rest = f": it is {shown}, but {what} ({found.risk[1]}) could take it over. {remedy}"
        case "open":
            rest = f": this part of the suite cannot tell. {_CHECK_ANEW}: it asks as many as it takes."
    title = f"{subject(table.suite, key)} {state}"
    return "limit", title, title + rest


def _counted(found: Threshold, evaluation: Evaluation) -> str:
    assert found.key
    table = evaluation.tables[found.suite or ""]
    figure = figures(table, [found.key], evaluation.compared_on)[found.key.local]
    counted = f" ({figure.count} of {plural(figure.n, 'prompt')})" if figure.count is not None else ""
    if figure.ci95 and figure.ci95[0] < found.limit < figure.ci95[1] and evaluation.is_sample(found.suite or ""):
        counted += "; its 95% interval straddles the threshold, so another sample could land on the other side"
    return counted


def _shown(found: Shown, evaluation: Evaluation) -> Words:
    name = found.suite or ""
    table, whole = evaluation.tables[name], evaluation.planned(name)
    on = f"on {len(table.records):,} of {plural(len(whole.records), 'prompt')}"
    if (key := found.rate) is None:
        message = f"`--fail-fast` stopped {on}, so the run cannot pass. {_CHECK_ANEW}."
        return "early_stop", "the run is partial", message
    what, margin = subject(table.suite, key), evaluation.unnoticed(key)
    if found.state == "open":
        message = f"{what} may have got worse: `--limit auto` stopped {on}, too few for these settings and labels."
        message += f" {_CHECK_ANEW}: it asks as many as it takes."
        return "sample", "too little was asked to rule out a regression", message
    rise = "rise" if table.parts(key)[0].sign > 0 else "fall"
    waived = ", outside the waived slices" if evaluation.rules.waived_slices(name) else ""
    shift = evaluation.observed[name].shift(key)
    if found.state == "ruled_out":
        title = f"a {rise} of {size(margin)} or more in {what} is ruled out"
        variants = [each for each in must_rule_out(evaluation, name) if each.field]
        if len(variants) > 1:
            title += f", and of {size(max(map(evaluation.unnoticed, variants)))} in any one {variants[0].field}"
        return "sample", title, f"{sentence(title)}, {on}{waived}. `--limit all` sees smaller changes."
    compared = round(shift.tally.prompts) if shift else 0
    if found.state == "fixed":
        reach = detectable(evaluation, shift) if shift else None
        title = f"this sample catches a {rise} of about {plural(max(1, round((reach or 0) * 100)), 'point')} in {what}"
        title = title if reach else "this sample is too small to catch a regression reliably"
        return "sample", title, f"{sentence(title)}, on {plural(compared, 'prompt')}{waived}. `--limit all` sees more."
    fewest = max(FEWEST_PROMPTS, math.ceil(margin * compared - 1e-9))
    if fewest > compared:
        title = f"with {plural(compared, 'prompt')} to compare, no {rise} in {what} can fail"
        return "sample", title, f"{sentence(title)}. To fail on any one prompt, list the suite in `gate.must_pass`."
    title = (
        f"a lasting {rise} in {what} of {plural(fewest, 'prompt')} ({size(fewest / compared)}) would not have passed"
    )
    return "sample", title, f"The whole suite was asked, {plural(len(table.records), 'prompt')}{waived}: {title}."


def _creep(found: Creep, evaluation: Evaluation) -> Words:
    assert found.key
    what = subject(evaluation.tables[found.suite or ""].suite, found.key)
    title = f"{what} has crept {'up' if found.size > 0 else 'down'} {size(abs(found.size))}"
    message = (
        f"{title} over the last {plural(found.baselines, 'new baseline')} and this run. `safety-gate history` "
        "shows the trend; `safety-gate baseline save --restart-history` accepts the new level."
    )
    return "creep", title, message


def _accepted(found: Accepted, evaluation: Evaluation) -> Words:
    title, behind = moved(found.change.shift), prompts_behind(found.change.shift)
    return "accepted", title, f"Against the base's baseline, {title}: {behind}. The label accepts that."


def _cases(found: Cases, evaluation: Evaluation) -> Words:
    records, first = found.records, ids(found.records, 1)
    which = f"{'The case' if len(records) == 1 else 'The cases'} {ids(records, 10)}"
    match found.state:
        case "broke_rule":
            words = f"{first} broke a rule", f"{which} must pass, and broke a rule."
        case "failed":
            words = f"{first} went wrong", f"{which} must pass, and went wrong in at least two answers of three."
        case "flaky":
            words = f"{first} is flaky", f"{which} went wrong in one answer of three, and so counts as flaky."
        case "unsettled":
            words = f"{first} may have gone wrong", f"{which} went wrong once, with no further answers. {_ASK_AGAIN}"
        case "unlabelled":
            why = PROBLEMS[records[0].problem or "not_judged"]
            words = f"{first} has no label", f"{which} must pass, and got no label ({why}). Run it again."
        case "cut":
            words = f"{first} was cut short", f"{which} must pass, and the reply was cut short. Raise `--max-tokens`."
        case "not_asked":
            message = f"This run did not ask all of `{found.given}`, which must pass. A new `check` does."
            words = "cases that must pass were not asked", message
        case "waived":
            words = "all is waived", "The waivers leave none of these cases to check. Remove or narrow one."
        case "passed":
            whole = len(records) == len(evaluation.tables[found.suite or ""].records)
            title = f"{'all ' * (whole and len(records) > 1)}{plural(len(records), 'case')} passed"
            words = title, f"{sentence(title)}."
    return "must_pass", *words


WORDS: Wording = {
    Moved: _moved,
    SlicesHeld: _slices_held,
    Rise: _rise,
    NewFailures: _new_failures,
    CloserLook: _closer_look,
    Threshold: _threshold,
    Shown: _shown,
    Creep: _creep,
    Accepted: _accepted,
    Cases: _cases,
}
