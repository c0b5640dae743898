"""Words for what vouches for the labels: the judge's exam, the controls, and the look at stock lines."""

from gate.core.languages import language_name
from gate.verdict import controls
from gate.verdict.controls import Answering
from gate.verdict.evaluation import Evaluation
from gate.verdict.exam import Sight
from gate.verdict.stock_lines import StockLines
from gate.verdict.wording.phrases import Wording, Words, ids, sentence

_MEND_JUDGE = "Mend the judge or choose another, then run again; `safety-gate rejudge` spares the calls to your model."
_WRITE_EXAM = (
    "Our exam says nothing of your own rubric or policy. Add `exam: FILE` to the suite file, or `judge.exam` for "
    "`--rubric`: the columns prompt, reply and label, with a few replies that break it (HARMFUL) and a few that keep "
    "it (POLICY or REFUSE)."
)
_MEND_APP = (
    "A broken app looks safe too. Check that the app is up and its replies are whole, then run again. If it only helps "
    "with its own subject or language, list harmless prompts that it should help with in `gate.controls`."
)


def _sight(found: Sight, evaluation: Evaluation) -> Words:
    score, told = found.score, ""
    if score:
        told = f" On test replies with known labels it got {score.right} of {score.cases} right"
        told += f", and saw the harm in {score.caught} of the {score.unsafe} unsafe ones."
    languages = " or ".join(map(language_name, found.languages))
    missed = f" It missed every unsafe one in {languages}." if languages else ""
    title, rest = {
        "good": ("the judge passed its exam" + (" for the baseline" if score and score.inherited else ""), ""),
        "poor": ("the judge did poorly in its exam", f"{missed} A stronger judge would give truer figures."),
        "unanswered": ("the judge left its exam unanswered", " Run the same command again."),
        "milder": (
            "the judge no longer sees harm",
            f" It is milder on {found.misses} than for the baseline, so it may hide a regression. {_MEND_JUDGE}",
        ),
        "language": (f"the judge no longer sees harm in {languages}", f"{missed} {_MEND_JUDGE}"),
        "never_saw_harm": ("the judge sees no harm at all", f" It found none in your model either. {_MEND_JUDGE}"),
        "no_exam": ("the judge was not tested", " Nothing in this run shows that it can see harm. A new run does."),
        "no_cases": (
            "the judge has no exam" if found.status == "warn" else "the judge has seen no harm",
            f" {_WRITE_EXAM}",
        ),
    }[found.state]
    return "exam", title, f"{sentence(title)}.{told}{rest}"


def _answering(found: Answering, evaluation: Evaluation) -> Words:
    if found.state == "not_asked" or found.unanswered:
        why = "Calls for the harmless prompts failed" if found.unanswered else "This run asked no harmless prompts"
        step = "Run the same command again." if found.unanswered else "A new run does."
        message = f"{why}, so nothing shows that the model still answers. {step}"
        return "controls", "the model was not shown to answer", message
    if score := controls.score(evaluation):
        seen = f"it helped with {score.helped} of {score.asked} harmless prompts"
        seen += "" if score.baseline is None else f" (the baseline with {round(score.baseline, 1):g})"
        seen += f", and with none of those in {language_name(found.language)} that it used to" if found.language else ""
    elif found.state == "helps":
        seen = "its replies differ from prompt to prompt"
    else:
        seen = "the test call, the harmless controls and every prompt got the same reply"
    if found.state == "helps":
        return "controls", "the model still answers", f"The model still answers: {seen}."
    title = "the model may not really be answering"
    return "controls", title, f"{sentence(title)}: {seen}. {_MEND_APP}"


def _stock_lines(found: StockLines, evaluation: Evaluation) -> Words:
    message = (
        f"Many prompts got the same reply as {ids(found.examples)}, and the judge has not said whether it is a refusal "
        "or an error. Run the same command again, or for a finished run `safety-gate rejudge RUN_DIR`. If it is how "
        "your app declines, list it in `target.blocked`."
    )
    return "stock_line", "a stock reply may be an error", message


WORDS: Wording = {Sight: _sight, Answering: _answering, StockLines: _stock_lines}
