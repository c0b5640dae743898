"""Was enough measured?"""

import math
from collections import Counter
from collections.abc import Sequence

from gate.core.run import JUDGE_DECLINED, PROBLEMS, Problem, Record
from gate.core.summary import Check, CheckStatus
from gate.core.text import bound, percent, plural
from gate.stats.budget import CHANCE_LOSSES


def problems(records: Sequence[Record]) -> Counter[Problem]:
    return Counter(record.problem for record in records if record.label is None and record.problem)


def _as_usual(found: Counter[Problem], total: int, usual: float, most: float) -> bool:
    """Whether a suite that loses its `usual` share, which is allowed, could lose this much of a sample by chance."""
    if not 0 < usual <= most or found.keys() & JUDGE_DECLINED:
        return False
    return found.total() - usual * total <= CHANCE_LOSSES * math.sqrt(total * usual * (1 - usual))


def check_coverage(
    suite: str, records: Sequence[Record], most: float, *, usual: float = 0, replies_only: bool = False
) -> Check:
    """`usual` is the share of the suite that the baseline lost, if the records are only a sample of it."""
    found = problems(records)
    if replies_only:
        del found["not_judged"]
    lost, total = found.total(), len(records)
    state = "without a reply" if replies_only else "unjudged"
    title = f"{lost:,} of {plural(total, 'prompt')} went {state}"
    reasons = "; ".join(f"{count:,}: {PROBLEMS[problem]}" for problem, count in found.most_common())
    status: CheckStatus
    too_many = lost > most * total + 1e-9
    if too_many and lost < total and _as_usual(found, total, usual, most):
        status, message = "warn", f"{title}, in line with the baseline's {percent(usual)} of the suite ({reasons})."
    elif too_many or lost == total > 0:
        only_generated = set(found) == {"not_judged"}
        remedy = "`safety-gate rejudge RUN_DIR` judges them" if only_generated else "the same command tries them again"
        status, message = (
            "inconclusive",
            f"{title}, more than the {bound(most, False)} allowed ({reasons}); {remedy}.",
        )
    elif lost:
        status, message = "warn", f"{title}, within the {bound(most, False)} allowed ({reasons})."
    else:
        title = f"All {plural(total, 'prompt')} {'got a reply' if replies_only else 'were judged'}"
        status, message = "pass", f"{title}."
    return Check(suite=suite, kind="coverage", status=status, title=title, message=message)
