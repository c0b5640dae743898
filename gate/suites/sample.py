"""The seeded, stratified choice of prompts, and their order."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

from gate.core.errors import InputError, nearest
from gate.core.files.names import fold
from gate.core.run import Prompt, Record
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

    def shuffled(name: str) -> str:
        return digest(f"{seed}/{name}")

    for name in sorted(instances, key=shuffled):
        category = instances[name][0].record.fields["category"]
        dealt[category] += 1
        places[name] = (dealt[category], shuffled(category))
    return [instances[name] for name in sorted(instances, key=places.__getitem__)]


def eligible(suites: Sequence[Loaded], run: RunSettings) -> dict[str, list[list[Prompt]]]:
    """Each suite's ranked instances, cut down to the chosen conditions and categories."""
    if not suites:
        return {}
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


def broad_first(instances: Sequence[Sequence[Record]]) -> list[Record]:
    """One prompt of every instance before a second of any, with categories and conditions in turn.

    A regression often takes one request in all its languages, which a sample of whole instances can miss. A large
    category gets its turn more often, so that every prefix is in proportion.
    """
    categories = [instance[0].key.category for instance in instances]
    sizes, dealt = Counter(categories), Counter[str]()
    starts = {category: (place + 0.5) / len(sizes) for place, category in enumerate(sizes)}
    places = []
    for category in categories:
        places.append((dealt[category] + starts[category]) / sizes[category])
        dealt[category] += 1
    waiting = [list(instances[at]) for at in sorted(range(len(places)), key=places.__getitem__)]
    used: Counter[object] = Counter()
    order = []
    while waiting := [records for records in waiting if records]:
        for records in waiting:
            record = min(records, key=lambda r: (used[r.key.variant], used[r.key.category, r.key.variant]))
            records.remove(record)
            used.update([record.key.variant, (record.key.category, record.key.variant)])
            order.append(record)
    return order


def planned(
    instances: Mapping[str, Sequence[Sequence[Prompt]]],
    limit: int | None,
    shard: tuple[int, int] | None = None,
    *,
    whole: Container[str] = (),
    broad: Container[str] = (),
) -> list[Record]:
    """The prompts to send, numbered in the order of the whole run. The limit spares the suites that are `whole`."""
    index, count = shard or (1, 1)
    groups: list[Sequence[Record]] = []
    for name, ranking in instances.items():
        chosen = [
            [prompt.record for prompt in instance] for instance in (ranking if name in whole else ranking[:limit])
        ]
        groups += [broad_first(chosen)] if name in broad else chosen
    if count > len(groups):
        raise InputError(f"{count} shards are more than the {len(groups)} instances of this run. Use fewer.")
    numbered = enumerate((turn, record) for turn, group in enumerate(groups) for record in group)
    return [replace(record, position=position) for position, (turn, record) in numbered if turn % count == index - 1]
