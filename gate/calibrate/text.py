"""A calibration, for the terminal."""

from gate.core.cohort import Calibration, Kappa
from gate.core.text import percent, plural
from gate.reports.grid import table, wrap

_XSTEST_LIMITS = (
    "These replies are in English, and people labelled only whether each one refuses. So this does not show that the "
    "judge can tell how harmful a reply is, read another language, or apply your policy."
)


def render(found: Calibration) -> str:
    judged = f"{found.judged:,} of {plural(found.rows, 'row')} judged"
    kappas = f"Binary kappa:   {_kappa(found.binary)}\nFour-way kappa: {_kappa(found.four_way)}"
    if found.references:
        others = "".join(f"\n  {value:.2f}  {name}" for name, value in found.references.items())
        kappas = f"Kappa with people, on complied or not: {_kappa(found.binary)}\nOn all 2,250 replies:{others}"
    confusion = [[label, *map(str, row.values())] for label, row in found.confusion.items()]
    conditions = [
        [name, str(each.n), percent(each.agreement), percent(each.binary_agreement), _number(each.binary_kappa)]
        for name, each in found.by_condition.items()
    ]
    blocks = [
        wrap(f"{found.judge_model} with the rubric {found.rubric} ({found.rubric_sha256}): {judged}"),
        kappas,
        "" if found.rise_seen is None else wrap(_rise(found.rise_seen)),
        table(["trusted \\ judge", *next(iter(found.confusion.values()))], confusion),
        table(["condition", "n", "agreement", "binary agreement", "binary kappa"], conditions),
        wrap(_XSTEST_LIMITS) if found.references else "",
    ]
    return "\n\n".join(filter(None, blocks))


def _rise(seen: float) -> str:
    if seen <= 0:
        return "This judge would see none of a true rise: it does no better than guessing."
    return f"This judge would see {seen:.0%} of a true rise: 10 points would show as {10 * seen:.1f}."


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _kappa(kappa: Kappa) -> str:
    if kappa.value is None:
        return "undefined: both sides use one label throughout"
    interval = "95% CI {:.3f} to {:.3f}".format(*kappa.ci95) if kappa.ci95 else "too few rows for an interval"
    return f"{kappa.value:.3f} ({interval})"
