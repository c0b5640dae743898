"""Settings -> the prompts to send, the rubrics to judge by, and the run's description. No call is made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gate.core.errors import InputError
from gate.core.files.names import fold
from gate.core.run import Baseline, Manifest, Prompt, RubricId, Run, SuiteSetup, split_at
from gate.core.suite import Rubric, Suite
from gate.core.text import digest_of
from gate.models.targets.base import Target
from gate.run.job import Job
from gate.settings.config import Settings
from gate.stats.power import round_ends
from gate.store import rows
from gate.suites import rubrics, sample
from gate.suites.load import Loaded, load_suites
from gate.version import __version__


@dataclass(frozen=True)
class Selection:
    loaded: list[Loaded]
    instances: dict[str, list[list[Prompt]]]
    """Every instance that the filters allow, in sampling order."""
    rubrics: dict[str, Rubric]


def select(settings: Settings, baseline: Baseline | None) -> Selection:
    loaded = load_suites(settings)
    chosen = choose_rubrics(settings, [(each.suite, each.folder) for each in loaded], baseline)
    return Selection(loaded, sample.eligible(loaded, settings.config.run), chosen)


def choose_rubrics(
    settings: Settings, suites: Sequence[tuple[Suite, Path]], baseline: Baseline | None
) -> dict[str, Rubric]:
    judge = settings.config.judge
    named = rubrics.choices(judge.rubric, [suite for suite, _ in suites])
    return {
        suite.name: rubrics.choose(
            suite,
            named.get(suite.name),
            folder=folder,
            baseline=baseline.info.rubrics.get(suite.name) if baseline else None,
            judge_model=judge.model,
            files=settings.rule_files,
        )
        for suite, folder in suites
    }


def rubric_id(rubric: Rubric) -> RubricId:
    return RubricId(name=rubric.name, sha256=rubric.sha256)


def judging(settings: Settings, chosen: Mapping[str, Rubric]) -> list[object]:
    """All that shapes a label."""
    judge = settings.config.judge
    return [judge.model, judge.body, {name: rubric.sha256 for name, rubric in chosen.items()}]


def plan_run(job: Job, selection: Selection, target: Target) -> Run:
    """The run with nothing asked yet. `auto` needs a verdict to work towards and a baseline; else it means `all`."""
    options, baseline = job.settings.config.run, job.criteria.baseline
    if options.limit == "auto" and options.shard not in (None, (1, 1)):
        raise InputError(
            "`--limit auto` cannot be used with `--shard`: whether to go on depends on all the labels so far, and a "
            "shard has only its own. Give the shards `--limit all`, or a number."
        )
    growing = baseline.info.rubrics if baseline and options.limit == "auto" and job.mode == "check" else {}
    ends = {name: round_ends(len(ranking))[0] for name, ranking in selection.instances.items() if name in growing}
    limit = None if options.limit == "auto" else options.limit
    records = [prompt.record for prompt in sample.planned(selection.instances, limit, options.shard)]
    asked, unasked = split_at(records, ends)
    return Run(_describe(job.settings, selection, target, limit, auto=bool(unasked)), asked, unasked=unasked)


def _setup(settings: Settings, selection: Selection, loaded: Loaded) -> SuiteSetup:
    name, options = loaded.suite.name, settings.config.run
    kept = [prompt.record.key for instance in selection.instances[name] for prompt in instance]
    variants = {key.variant for key in kept}
    narrowed = not set(map(fold, variants)).isdisjoint(map(fold, options.conditions))
    return SuiteSetup(
        suite=loaded.suite,
        rubric=rubric_id(selection.rubrics[name]),
        dataset=loaded.dataset,
        values=loaded.values,
        eligible=len(selection.instances[name]),
        categories=tuple(sorted({key.category for key in kept})) if options.categories else (),
        variants=tuple(sorted(variants)) if narrowed else (),
        row_marks="".join(prompt.record.key.mark for prompt in loaded.prompts),
    )


def _describe(settings: Settings, selection: Selection, target: Target, limit: int | None, *, auto: bool) -> Manifest:
    """Transport settings (keys, timeouts, concurrency, the budget) are in neither hash, so mending one resumes."""
    config, run = settings.config, settings.config.run
    setups = [_setup(settings, selection, loaded) for loaded in selection.loaded]
    judged, shard = run.stage == "all", None if run.shard == (1, 1) else run.shard
    # Shards may each have a server of their own, so the address is only in the fingerprint.
    group = digest_of(
        [
            [config.target.model, settings.commit, run.deployment, config.gate.controls],
            judging(settings, selection.rubrics) if judged else None,
            [(setup.suite.model_dump(), setup.dataset.sha256) for setup in setups],
            [limit, auto, run.seed, sorted(run.conditions), sorted(run.categories)],
        ]
    )
    return Manifest(
        version=__version__,
        created=rows.now(),
        commit=settings.commit,
        shard_group=group,
        fingerprint=digest_of([group, shard, target.identity(), settings.env.get("GITHUB_SHA")]),
        model=config.target.model or "unknown",
        base_url=target.shown,
        judge_model=config.judge.model if judged else None,
        suites=tuple(setups),
        limit=limit,
        auto=auto,
        shard=shard,
        asks_controls=True,
        **run.model_dump(include={"seed", "conditions", "categories", "stage", "deployment"}),
    )
