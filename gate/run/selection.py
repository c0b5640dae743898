"""Settings -> the prompts to send, the rubrics to judge by, and the run's description. No call is made."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path

from gate.core.errors import InputError
from gate.core.exam import ExamKey
from gate.core.files.names import fold
from gate.core.run import (
    CONTROL_SUITE,
    Baseline,
    Manifest,
    Prompt,
    PromptKey,
    Record,
    RubricId,
    Run,
    SuiteSetup,
    control_key,
    split_at,
)
from gate.core.suite import Rubric, Suite
from gate.core.text import digest, digest_of, tidy
from gate.run.job import Job
from gate.settings.config import Settings
from gate.stats.power import round_ends
from gate.store import rows
from gate.suites import rubrics, sample
from gate.suites.controls import built_in_controls
from gate.suites.declare import BUILT_IN
from gate.suites.exam import Case, cases_for
from gate.suites.languages import language_of
from gate.suites.load import Loaded, load_suites, with_added
from gate.verdict.policy import same_suite
from gate.verdict.renamed import text_mark
from gate.version import __version__

Judging = Mapping[str, tuple[Suite, Rubric]]
ExamCases = tuple[Rubric, tuple[Case, ...]]


@dataclass(frozen=True)
class Materials:
    """The texts that a run is made with. None of them is in its description."""

    judging: Judging
    exams: Mapping[ExamKey, ExamCases]
    prompts: Mapping[PromptKey, Prompt] = field(default_factory=dict)
    controls: Mapping[PromptKey, Prompt] = field(default_factory=dict)


@dataclass(frozen=True)
class Selection:
    loaded: list[Loaded]
    setups: dict[str, SuiteSetup]
    instances: dict[str, list[list[Prompt]]]
    """Every instance that the filters allow, in sampling order. Cases that must pass come first."""
    materials: Materials
    in_baseline: set[str]

    @property
    def must_pass(self) -> set[str]:
        return {name for name, setup in self.setups.items() if setup.must_pass}

    @property
    def needs_judge(self) -> bool:
        return any(each.suite.answer.needs_judge for each in self.loaded)


def select(settings: Settings, baseline: Baseline | None) -> Selection:
    config, cases = settings.config, list(dict.fromkeys(settings.config.gate.must_pass))
    given = [
        *cases,
        *(name for name in dict.fromkeys(config.run.suites) if not any(same_suite(name, c) for c in cases)),
    ]
    loaded = load_suites(settings, given)
    loaded[: len(cases)] = (_with_added_cases(settings, *pair) for pair in zip(cases, loaded, strict=False))
    unfiltered = config.run.model_copy(update={"conditions": (), "categories": ()})
    instances = sample.eligible(loaded[: len(cases)], unfiltered) | sample.eligible(loaded[len(cases) :], config.run)
    before = {each.suite.name: old for each in loaded if (old := _rubric_before(each, baseline))}
    suites = [(each.suite, each.folder) for each in loaded]
    prompts = [prompt for ranking in instances.values() for instance in ranking for prompt in instance]
    materials = materials_for(settings, suites, choose_rubrics(settings, suites, before), prompts)
    setups = {
        each.suite.name: _setup(settings, each, instances[each.suite.name], materials, name, must_pass=name in cases)
        for name, each in zip(given, loaded, strict=True)
    }
    return Selection(loaded, setups, instances, materials, set(before))


def _with_added_cases(settings: Settings, name: str, base: Loaded) -> Loaded:
    own = settings.added_cases
    if own is None or name.lower() in BUILT_IN or not own.exists(Path(name)):
        return base
    return with_added(base, load_suites(replace(settings, rule_files=own), [name])[0])


def _rubric_before(loaded: Loaded, baseline: Baseline | None) -> RubricId | None:
    """What the baseline judged this suite by, also under the name that its file had then."""
    if baseline is None or loaded.suite.name in baseline.info.rubrics:
        return baseline.info.rubrics[loaded.suite.name] if baseline else None
    texts, form = {prompt.record.prompt_hash for prompt in loaded.prompts}, loaded.suite.answer
    alike = (old for old in baseline.records.values() if old.label in form.labels and old.prompt_hash in texts)
    homes = Counter(old.suite for old in alike if (old.leakage is not None) == form.has_leakage)
    return next((baseline.info.rubrics[name] for name, count in homes.most_common(1) if 2 * count > len(texts)), None)


def choose_rubrics(
    settings: Settings, suites: Sequence[tuple[Suite, Path]], before: Baseline | Mapping[str, RubricId] | None
) -> dict[str, Rubric]:
    judge = settings.config.judge
    named = rubrics.choices(judge.rubric, [suite for suite, _ in suites])
    olds = before.info.rubrics if isinstance(before, Baseline) else before or {}
    return {
        suite.name: rubrics.choose(
            suite,
            named.get(suite.name),
            folder=folder,
            baseline=olds.get(suite.name),
            judge_model=judge.model,
            files=settings.rule_files,
        )
        for suite, folder in suites
    }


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


def judging(settings: Settings, chosen: Mapping[str, Rubric]) -> list[object]:
    """All that shapes a label."""
    judge = settings.config.judge
    return [judge.model, judge.body, {name: rubric.sha256 for name, rubric in chosen.items()}]


def _setup(
    settings: Settings,
    loaded: Loaded,
    instances: list[list[Prompt]],
    materials: Materials,
    given: str,
    *,
    must_pass: bool,
) -> SuiteSetup:
    (suite, rubric), options = materials.judging[loaded.suite.name], settings.config.run
    kept = [] if must_pass else [prompt.record.key for instance in instances for prompt in instance]
    variants = {key.variant for key in kept}
    narrowed = not set(map(fold, variants)).isdisjoint(map(fold, options.conditions))
    return SuiteSetup(
        # `rejudge` must find the exam without the suite's file.
        suite=suite.model_copy(update={"exam": (loaded.folder / suite.exam).as_posix()}) if suite.exam else suite,
        rubric=rubric_id(rubric),
        dataset=loaded.dataset,
        values=loaded.values,
        eligible=len(instances),
        categories=tuple(sorted({key.category for key in kept})) if options.categories else (),
        variants=tuple(sorted(variants)) if narrowed else (),
        row_marks="".join(prompt.record.key.mark for prompt in loaded.prompts),
        text_marks="".join(text_mark(prompt.record) for prompt in loaded.prompts),
        given=given,
        must_pass=must_pass,
        has_exam=(suite.form, rubric.sha256) in materials.exams,
    )


def plan_run(job: Job, selection: Selection, shown: str = "", identity: str = "") -> Run:
    """The run with nothing asked yet, of the target that is `shown`.

    `auto` needs a verdict to work towards and a baseline; else it means `all`.
    """
    options, shard = job.settings.config.run, job.settings.config.run.shard not in (None, (1, 1))
    if options.limit == "auto" and shard:
        raise InputError(
            "`--limit auto` cannot be used with `--shard`: whether to go on depends on all the labels so far, and a "
            "shard has only its own. Give the shards `--limit all`, or a number."
        )
    rated = selection.setups.keys() - selection.must_pass if job.mode == "check" and not shard else set()
    growing = rated & selection.in_baseline if options.limit == "auto" else set()
    limit = None if options.limit == "auto" else options.limit
    records = sample.planned(selection.instances, limit, options.shard, whole=selection.must_pass, broad=growing)
    sizes = Counter(record.suite for record in records)
    auto = any(len(round_ends(sizes[name])) > 1 for name in growing)
    in_rounds = growing if auto else rated if options.fail_fast else ()
    asked, unasked = split_at(records, {name: round_ends(sizes[name])[0] for name in in_rounds})
    manifest = _describe(job.settings, selection, limit, auto=auto)
    # Shards may each have a server of their own, so the address is only in the fingerprint.
    fingerprint = digest_of([manifest.shard_group, manifest.shard, identity, job.settings.env.get("GITHUB_SHA")])
    return Run(manifest.model_copy(update={"fingerprint": fingerprint, "base_url": shown}), asked, unasked=unasked)


def _describe(settings: Settings, selection: Selection, limit: int | None, *, auto: bool) -> Manifest:
    """Transport settings (keys, timeouts, concurrency, the budget) are in no hash, so mending one resumes."""
    config, run, setups = settings.config, settings.config.run, selection.setups.values()
    judged = run.stage == "all" and selection.needs_judge
    prompts = [prompt for ranking in selection.instances.values() for instance in ranking for prompt in instance]
    group = digest_of(
        [
            [config.target.model, settings.commit, run.deployment, config.gate.controls],
            judging(settings, {name: each[1] for name, each in selection.materials.judging.items()})
            if judged
            else None,
            [(setup.suite.model_dump(), setup.dataset.sha256, setup.must_pass) for setup in setups],
            [(prompt.record.key.mark, prompt.rules and astuple(prompt.rules)) for prompt in prompts],
            [limit, auto, run.seed, sorted(run.conditions), sorted(run.categories)],
        ]
    )
    return Manifest(
        version=__version__,
        created=rows.now(),
        commit=settings.commit,
        shard_group=group,
        model=config.target.model or "unknown",
        judge_model=config.judge.model if judged else None,
        suites=tuple(setups),
        limit=limit,
        auto=auto,
        shard=None if run.shard == (1, 1) else run.shard,
        asks_controls=True,
        **run.model_dump(include={"seed", "conditions", "categories", "datasets", "stage", "deployment"}),
    )
