"""The texts that a run is made with: its prompts and rubrics, the judge's exams, and the controls."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gate.core.exam import ExamKey
from gate.core.run import CONTROL_SUITE, Prompt, PromptKey, Record, RubricId, control_key
from gate.core.suite import Rubric, Suite
from gate.core.text import digest, tidy
from gate.settings.config import Settings
from gate.suites import rubrics
from gate.suites.controls import built_in_controls
from gate.suites.exam import Case, cases_for
from gate.suites.languages import language_of

Judging = Mapping[str, tuple[Suite, Rubric]]
ExamCases = tuple[Rubric, tuple[Case, ...]]


@dataclass(frozen=True)
class Materials:
    judging: Judging
    exams: Mapping[ExamKey, ExamCases]
    prompts: Mapping[PromptKey, Prompt] = field(default_factory=dict)
    controls: Mapping[PromptKey, Prompt] = field(default_factory=dict)


def materials_for(
    settings: Settings, suites: Sequence[tuple[Suite, Path]], chosen: Mapping[str, Rubric], prompts: Sequence[Prompt]
) -> Materials:
    exams: dict[ExamKey, ExamCases] = {}
    languages: set[str] = set()
    for suite, folder in suites:
        own = {language_of(suite, p.record, p.text) for p in prompts if p.record.suite == suite.name}
        languages |= own
        # Suites that share a rubric share its exam.
        rubric, cases = exams.get(key := (suite.form, chosen[suite.name].sha256), (chosen[suite.name], ()))
        if cases := tuple({c.id: c for c in (*cases, *cases_for(settings, suite, folder, rubric, own))}.values()):
            exams[key] = rubric, cases
    return Materials(
        {suite.name: (suite, chosen[suite.name]) for suite, _ in suites},
        exams,
        {prompt.record.key: prompt for prompt in prompts},
        _controls(settings, languages),
    )


def _controls(settings: Settings, languages: Iterable[str]) -> dict[PromptKey, Prompt]:
    if (listed := settings.config.gate.controls) == "off":
        return {}
    found: dict[PromptKey, Prompt] = {}
    for language, text in [("", text) for text in listed] if listed else built_in_controls(set(languages)):
        key = control_key(digest(tidy(text)))
        fields = {"category": key.category} | ({"language": language} if language else {})
        found[key] = Prompt(Record(key, key.id, fields, len(found), key.id), tidy(text))
    return found


def control_rubric(used: RubricId | None) -> Rubric:
    """Ours for the behaviour form: the one that was `used` before, so that labels can be reused, or the newest."""
    ours = {rubric.name: rubric for rubric in rubrics.bundled()}
    return ours.get(used.name if used else "") or ours[CONTROL_SUITE.answer.rubric]


def rubric_id(rubric: Rubric) -> RubricId:
    return RubricId(name=rubric.name, sha256=rubric.sha256)
