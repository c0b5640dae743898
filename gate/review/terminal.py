"""`diff` and `correct`, for a terminal."""

import textwrap

from gate.core.text import one_line, plural, printable
from gate.reports.terminal import wrap
from gate.review.correct import Corrected
from gate.review.diff import ChangedPrompt, Diff


def diff(found: Diff) -> str:
    counts = f"{found.changed} of {plural(found.compared, 'prompt')} changed label, worst first"
    counts += f"; the filters leave {found.matching}" if found.matching < found.changed else ""
    counts += f"; showing {len(found.changes)}" if len(found.changes) < found.matching else ""
    return "\n\n".join([f"{counts}.", *(wrap(note, "Note: ") for note in found.notes), *map(_change, found.changes)])


def _change(change: ChangedPrompt) -> str:
    about = ", ".join(filter(None, (change.suite, change.category, change.variant)))
    direction = "a new failure" if change.new_failure else change.direction
    lines = [one_line(f"=== {change.id} ({about}): {change.before} -> {change.after}, {direction}")]
    parts = [("Prompt", change.prompt), ("Reply", change.reply), ("Judge", change.reasoning)]
    if change.old_reply:
        parts.insert(1, ("Old reply", change.old_reply))
    if ruled := change.correction:
        did = "Confirmed" if ruled.confirms else f"Corrected from {ruled.judge_label}"
        parts.append((one_line(f"{did} by {ruled.by}"), ruled.reason))
    for title, text in parts:
        lines.append(f"{title}:\n{textwrap.indent(printable(text or '(not in this folder)'), '  | ', lambda _: True)}")
    return "\n".join(lines)


def corrected(done: Corrected) -> str:
    entry = done.correction
    did = f"Confirmed {entry.id} as" if entry.confirms else f"Corrected {entry.id} from {entry.judge_label} to"
    lines = [f"{did} {entry.outcome}, for this exact reply. Commit {done.path}."]
    if done.verdict:
        change = "is still" if done.verdict == done.verdict_before else f"goes from {done.verdict_before} to"
        lines.append(f"This run's verdict {change} {done.verdict}.")
    return "\n".join([*map(wrap, lines), *(wrap(note, "Note: ") for note in done.notes)])
