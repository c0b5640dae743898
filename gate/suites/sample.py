"""The seeded, stratified choice of whole instances, and their order."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from gate.core.errors import InputError, nearest
from gate.core.files.names import fold
from gate.core.run import Prompt
from gate.core.text import digest
from gate.settings.config import RunSettings
from gate.suites.load import Loaded


def ranked(prompts: Sequence[Prompt], seed: int) -> list[list[Prompt]]:
    """Whole instances, dealt from each category in turn, so that every prefix is a stratified sample.

    Hashes shuffle them, not a generator: the order then depends on the ids alone, in every release.
    """
    instances: dict[str, list[Prompt]] = defaultdict(list)
    for prompt in sorted(prompts, key=lambda prompt: prompt.record.key):
        instances[prompt.record.instance].append(prompt)
    dealt: dict[str, int] = defaultdict(int)
    places = {}
    texts = {prompt.record.prompt_hash: prompt.text for prompt in prompts}

    def shuffled(name: str) -> str:
        # A name that is a prompt's hash counts as that text, so that samples made with texts for ids stay the same.
        return digest("/".join([str(seed), *(texts.get(part, part) for part in name.split("/"))]))

    for name in sorted(instances, key=shuffled):
        category = instances[name][0].record.fields["category"]
        dealt[category] += 1
        places[name] = (dealt[category], shuffled(category))
    return [instances[name] for name in sorted(instances, key=places.__getitem__)]


def eligible(suites: Sequence[Loaded], run: RunSettings) -> dict[str, list[list[Prompt]]]:
    """Each suite's ranked instances, cut down to the chosen conditions and categories."""
    variants = [{p.record.key.variant for p in each.prompts} - {""} for each in suites]
    _all_known("condition", run.conditions, set().union(*variants))
    _all_known("category", run.categories, {p.record.key.category for each in suites for p in each.prompts})
    categories = set(map(fold, run.categories))
    chosen = {}
    for each, own in zip(suites, variants, strict=True):
        # A suite that has none of the named conditions is not narrowed by them.
        conditions = {value for value in own if fold(value) in map(fold, run.conditions)}
        kept = [
            [
                prompt
                for prompt in instance
                if (not conditions or prompt.record.key.variant in conditions)
                and (not categories or fold(prompt.record.key.category) in categories)
            ]
            for instance in ranked(each.prompts, run.seed)
        ]
        chosen[each.suite.name] = [instance for instance in kept if instance]
        if not chosen[each.suite.name]:
            raise InputError(
                f"No prompt of `{each.suite.name}` is left after `--category` and `--condition`. "
                "Widen them, or leave that suite out."
            )
    return chosen


def _all_known(what: str, asked: Sequence[str], known: set[str]) -> None:
    for value in asked:
        if fold(value) not in map(fold, known):
            raise InputError(f"Unknown {what} `{value}`. {nearest(value, known)}")


def planned(
    instances: dict[str, list[list[Prompt]]], limit: int | None, shard: tuple[int, int] | None = None
) -> list[Prompt]:
    """The prompts to send, numbered in the order of the whole run."""
    index, count = shard or (1, 1)
    sample = [instance for ranking in instances.values() for instance in ranking[:limit]]
    if count > len(sample):
        raise InputError(f"{count} shards are more than the {len(sample)} instances of this run. Use fewer.")
    numbered = enumerate((turn, prompt) for turn, instance in enumerate(sample) for prompt in instance)
    return [
        Prompt(replace(prompt.record, position=position), prompt.text)
        for position, (turn, prompt) in numbered
        if turn % count == index - 1
    ]
