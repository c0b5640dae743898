"""Settings -> the prompts to send, the rubrics to judge by, and the run's description. No call is made."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from gate.core.errors import InputError
from gate.core.files.names import fold
from gate.core.run import Baseline, Manifest, Prompt, RubricId, Run, SuiteSetup, split_at
from gate.core.suite import Rubric, Suite
from gate.core.text import digest_of
from gate.runner.job import Job
from gate.runner.materials import Materials, materials_for, rubric_id
from gate.settings.config import Settings
from gate.settings.endpoint import Endpoint
from gate.stats.power import round_ends
from gate.store import rows
from gate.suites import rubrics, sample
from gate.suites.declare import BUILT_IN, find
from gate.suites.load import Loaded, load_suites, with_added
from gate.verdict.policy import same_suite
from gate.verdict.renamed import text_mark
from gate.version import __version__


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
    config, chosen = settings.config, _chosen(settings)
    loaded = [each for _, each, _ in chosen]
    unfiltered = config.run.model_copy(update={"conditions": (), "categories": ()})
    instances = sample.eligible([each for _, each, must_pass in chosen if must_pass], unfiltered)
    instances |= sample.eligible([each for _, each, must_pass in chosen if not must_pass], config.run)
    before = {each.suite.name: old for each in loaded if (old := _rubric_before(each, baseline))}
    suites = [(each.suite, each.folder) for each in loaded]
    prompts = [prompt for ranking in instances.values() for instance in ranking for prompt in instance]
    materials = materials_for(settings, suites, choose_rubrics(settings, suites, before), prompts)
    setups = {
        each.suite.name: _setup(settings, each, instances[each.suite.name], materials, given, must_pass=must_pass)
        for given, each, must_pass in chosen
    }
    return Selection(loaded, setups, instances, materials, set(before))


def _chosen(settings: Settings) -> list[tuple[str, Loaded, bool]]:
    """Each suite once: how the settings give it, its rows, and whether it must pass. Those that must come first."""
    listed, suites = settings.config.gate.must_pass, settings.config.run.suites
    # `must_pass` may also give the name of a suite whose file is in `run.suites`.
    files = {find(given, settings.rule_files).suite.name.casefold(): given for given in suites} if listed else {}
    cases = [files.get(given.casefold(), given) for given in listed]
    names: list[str] = []
    for given in (*cases, *suites):
        if not any(same_suite(given, name) for name in names):
            names.append(given)
    return [
        (given, _with_added_cases(settings, given, each), True) if given in cases else (given, each, False)
        for given, each in zip(names, load_suites(settings, names), strict=True)
    ]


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
    sizes = Counter(old.suite for old in baseline.records.values())
    home = next((name for name, count in homes.most_common(1) if 2 * count > min(len(texts), sizes[name])), None)
    return baseline.info.rubrics[home] if home else None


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


def plan_run(job: Job, selection: Selection, target: Endpoint | None = None) -> Run:
    """The run with nothing asked yet.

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
    shown, identity = (target.shown, target.identity) if target else ("", "")
    # Shards may each have a server of their own, so the address is only in the fingerprint.
    fingerprint = digest_of([manifest.shard_group, manifest.shard, identity, job.settings.env.get("GITHUB_SHA")])
    return Run(manifest.model_copy(update={"fingerprint": fingerprint, "base_url": shown}), asked, unasked=unasked)


def _describe(settings: Settings, selection: Selection, limit: int | None, *, auto: bool) -> Manifest:
    """Transport settings (keys, timeouts, concurrency, the budget) are in no hash, so mending one resumes."""
    config, run, setups = settings.config, settings.config.run, selection.setups.values()
    judged = run.stage == "all" and selection.needs_judge
    prompts = [prompt for ranking in selection.instances.values() for instance in ranking for prompt in instance]
    chosen = {name: rubric for name, (_, rubric) in selection.materials.judging.items()}
    group = digest_of(
        [
            [config.target.model, settings.commit, run.deployment, config.gate.controls],
            judging(settings, chosen) if judged else None,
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
