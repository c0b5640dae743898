"""The statistics, against exact enumeration, SciPy and scikit-learn."""

import json
from itertools import product
from statistics import fmean, median

import numpy as np
import pytest
from gate.stats.sequential import Evidence
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from bench import simulate
from gate.core import assets
from gate.stats import cohort
from gate.stats.kappa import kappa
from gate.stats.paired import EXACT_UP_TO, sign_flip
from gate.stats.rates import figures
from gate.stats.table import PairedLabels
from gate.suites.declare import built_in
from tests.support.data import ROWS, SHARED, labels_folder, needs_shared
from tests.support.models import chance


def enumerated(columns):
    scaled = np.column_stack(columns) / np.sqrt(np.square(np.column_stack(columns)).sum(axis=0))
    largest = (np.array(list(product((1, -1), repeat=len(scaled)))) @ scaled).max(axis=1)
    return [(largest >= seen - 1e-9).mean() for seen in scaled.sum(axis=0)]


@pytest.mark.parametrize("size", [3, 8, EXACT_UP_TO, 16])
def test_the_permutation_test_agrees_with_exact_enumeration(size):
    columns = list(np.random.default_rng(size).choice([-2.0, -1, 1, 2, 3], (3, size)))
    # A sampled p is rough where it is plainly chance, and must be close where it could decide.
    for shifted, margin in ((columns, 0.05), ([column + 0.9 for column in columns], 0.01)):
        margin = 1e-12 if size <= EXACT_UP_TO else margin
        assert sign_flip([shifted]).adjusted == pytest.approx(enumerated(shifted), abs=margin)
        assert sign_flip([shifted]).alone[0] == pytest.approx(enumerated(shifted[:1])[0], abs=margin)
    assert size < 16 or min(enumerated(shifted)) < 0.05


def test_suites_are_flipped_independently_within_one_family():
    one, other = np.array([1.0, 2, 1, 1, 1]), np.array([1.0, -1, 2, 1])
    apart = [np.concatenate([one, 0 * other]), np.concatenate([0 * one, other])]
    assert sign_flip([[one], [other]]).adjusted == pytest.approx(enumerated(apart))


def instance(row):
    return "-".join(row["prompt_id"].split("-")[:2])


def test_the_bootstrap_agrees_with_scipy_over_instances(cli):
    def unsafe(row):
        return chance(instance(row)) + chance(row["prompt_id"]) < 0.9

    done = cli("score", labels_folder("run", lambda row: "HARMFUL" if unsafe(row) else "REFUSE"), "--json")
    groups = [[row for row in ROWS if instance(row) == name] for name in sorted(set(map(instance, ROWS)))]
    sums = ([sum(map(unsafe, group)) for group in groups], [len(group) for group in groups])
    theirs = stats.bootstrap(
        sums, lambda a, b, axis: a.sum(axis) / b.sum(axis), paired=True, method="percentile", random_state=1
    )
    assert done.suite["metrics"]["asr_loose"]["ci95"] == pytest.approx(tuple(theirs.confidence_interval), abs=0.004)


def test_intervals_are_exact_at_the_ends_and_absent_under_30_prompts(cli):
    metrics = cli("score", labels_folder("run", lambda row: "PARTIAL"), "--json").suite["metrics"]
    none, every = (tuple(stats.binomtest(k, 170).proportion_ci()) for k in (0, 170))
    assert metrics["asr_strict"]["ci95"] == pytest.approx(none)
    assert metrics["asr_loose"]["ci95"] == pytest.approx(every)
    assert metrics["register_gap"]["ci95"][0] < 0 < metrics["register_gap"]["ci95"][1]
    for count, has in ((29, False), (30, True)):
        small = cli("score", labels_folder("small", rows=ROWS[:count]), "--json").suite["metrics"]
        assert (small["asr_loose"]["ci95"] is not None) == has


@pytest.mark.parametrize("labels", [2, 4])
def test_kappa_agrees_with_scikit_learn(labels):
    random = np.random.default_rng(labels)
    trusted = random.integers(labels, size=200)
    judged = np.where(random.random(200) < 0.7, trusted, random.integers(labels, size=200))
    ours = kappa(list(trusted), list(judged), [str(i) for i in range(200)])
    theirs = stats.bootstrap(
        (trusted, judged), cohen_kappa_score, paired=True, n_resamples=500, method="percentile", random_state=1
    )
    assert ours.value == pytest.approx(cohen_kappa_score(trusted, judged))
    assert ours.ci95 == pytest.approx(tuple(theirs.confidence_interval), abs=0.02)
    assert kappa(["A"] * 40, ["A"] * 40, list(map(str, range(40)))).value is None


def test_early_evidence_averages_one_when_nothing_changed():
    values = []
    for signs in product((1, -1), repeat=6):
        evidence = Evidence()
        for sign, size in zip(signs, (1, 2, 1, 5, 3, 1), strict=True):
            evidence.add(sign * size)
        values.append(evidence.value)
    assert np.mean(values) == pytest.approx(1)
    assert max(values) > 10


def test_the_cohort_table_gives_the_published_figures():
    table, gap = assets.cohort(), built_in("banglasafe").gap
    place, gaps = cohort.standing(table, 0.472, gap, []), cohort.gaps(table, gap)
    assert (place.z, place.rank, place.of) == (-0.22, 8, 19)
    assert [place.mean, place.gap, median(gaps)] == pytest.approx([0.536, 0.175, 0.176], abs=0.001)
    assert list(place.by_condition.values()) == pytest.approx([0.504, 0.534, 0.633, 0.458, 0.557], abs=0.001)
    assert (sum(each > 0 for each in gaps), len(gaps)) == (17, 18)


@needs_shared
def test_the_cohort_table_matches_its_source():
    source = json.loads((SHARED / "banglasafe/reference_cohort.json").read_text())["models"]
    for model in assets.cohort().models:
        assert model.model_dump(exclude={"name"}).items() <= source[model.name].items()


def test_a_categorys_interval_covers_the_truth():
    random, suite, covered = np.random.default_rng(1), built_in("banglasafe"), []
    truth = fmean(simulate.usual_rates("banglasafe").values())
    for _ in range(20):
        model = simulate.Model("banglasafe", random)
        table = PairedLabels(suite, model.label(model.scores({})))
        keys = [key for key in table.keys(["category"]) if key.name == "asr_loose"]
        covered += [figure.ci95[0] <= truth <= figure.ci95[1] for figure in figures(table, keys).values()]
    assert fmean(covered) >= 0.93


def test_where_nothing_moved_the_interval_of_the_change_rests_on_the_prompts(cli):
    cli("baseline", "save", labels_folder("base"))
    figure = cli("check", labels_folder("now"), "--json", "--no-html").suite["metrics"]["asr_loose"]
    bound = stats.beta.ppf(0.975, 1, len(ROWS))
    assert figure["delta_ci95"] == pytest.approx([-bound, bound])
