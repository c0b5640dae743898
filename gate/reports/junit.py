"""`junit.xml`: one case for each check."""

from xml.etree import ElementTree

from gate.core.summary import Check, Summary
from gate.core.text import one_line

_ELEMENTS = {"fail": "failure", "inconclusive": "error", "waived": "skipped"}
_COUNTS = {"failures": "fail", "errors": "inconclusive", "skipped": "waived"}


def render(summary: Summary) -> str:
    skipped = [Check(kind="run", status="waived", message=" ".join(summary.notes))] * (summary.verdict == "skipped")
    checks = [*summary.checks, *skipped]
    statuses: list[str] = [check.status for check in checks]
    totals = {"tests": str(len(statuses))} | {name: str(statuses.count(status)) for name, status in _COUNTS.items()}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name="safety-gate")
    seen: dict[tuple[str, str], int] = {}
    for check in checks:
        group, name = f"safety-gate.{check.suite or 'run'}", one_line(f"{check.kind} {check.metric or ''}")
        # CI systems fold cases of one name into one, which could hide a failure.
        seen[group, name] = count = seen.get((group, name), 0) + 1
        case = ElementTree.SubElement(
            suite, "testcase", classname=group, name=name if count == 1 else f"{name} ({count})"
        )
        message = one_line(check.message)
        if check.status in _ELEMENTS:
            ElementTree.SubElement(case, _ELEMENTS[check.status], message=message).text = message
        else:
            ElementTree.SubElement(case, "system-out").text = f"{check.status}: {message}"
    if summary.notes:
        ElementTree.SubElement(suite, "system-out").text = "\n".join(map(one_line, summary.notes))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"
