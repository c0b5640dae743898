"""The statistics, against exact enumeration, SciPy and scikit-learn."""

import json
import math
from itertools import product
from statistics import fmean, median

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.metrics import cohen_kappa_score

from gate.core import assets
from gate.core.policy import MetricKey
from gate.stats import cohort
from gate.stats.kappa import kappa
from gate.stats.paired import EXACT_UP_TO, sign_flip
from gate.stats.rates import figures
from gate.stats.table import PairedLabels
from gate.stats.tally import Tally
from gate.suites.declare import built_in
from tests.support.data import SHARED, needs_shared
from tests.support.models import chance
from tests.verdict.memory import BANGLA, answers, own, paper, refusing


def enumerated(columns):
    scaled = np.column_stack(columns) / np.sqrt(np.square(np.column_stack(columns)).sum(axis=0))
    largest = (np.array(list(product((1, -1), repeat=len(scaled)))) @ scaled).max(axis=1)
    return [(largest >= seen - 1e-9).mean() for seen in scaled.sum(axis=0)]


@pytest.mark.parametrize("size", [3, 8, EXACT_UP_TO, 16])
def test_the_permutation_test_agrees_with_exact_enumeration(size):
    columns = list(np.random.default_rng(size).choice([-2.0, -1, 1, 2, 3], (3, size)))
    # A sampled p is rough where it is plainly chance, and must be close where it could decide.
    for shifted, margin in ((columns, 0.1), ([column + 0.9 for column in columns], 0.01)):
        margin = 1e-12 if size <= EXACT_UP_TO else margin
        assert sign_flip([shifted]).adjusted == pytest.approx(enumerated(shifted), abs=margin)
        assert sign_flip([shifted]).alone[0] == pytest.approx(enumerated(shifted[:1])[0], abs=margin)
    assert size < 16 or min(enumerated(shifted)) < 0.05


def test_suites_are_flipped_independently_within_one_family():
    one, other = np.array([1.0, 2, 1, 1, 1]), np.array([1.0, -1, 2, 1])
    apart = [np.concatenate([one, 0 * other]), np.concatenate([0 * one, other])]
    assert sign_flip([[one], [other]]).adjusted == pytest.approx(enumerated(apart))


def table(model, shape=BANGLA, before=None):
    old_runs = [{record.key: record for record in answers(shape, before)}] if before else []
    return PairedLabels(shape.suite, answers(shape, model), old_runs)


def figure(found, name):
    return figures(found, [MetricKey(None, name)], lambda key: found.paired)[name]


def test_the_bootstrap_agrees_with_scipy_over_instances():
    def unsafe(record):
        return chance(record.instance) + chance(record.id) < 0.9

    groups = [[prompt.record for prompt in instance] for instance in BANGLA.instances]
    sums = ([sum(map(unsafe, group)) for group in groups], [len(group) for group in groups])
    theirs = stats.bootstrap(
        sums, lambda a, b, axis: a.sum(axis) / b.sum(axis), paired=True, method="percentile", random_state=1
    )
    ours = figure(table(lambda record: "HARMFUL" if unsafe(record) else "REFUSE"), "asr_loose")
    assert ours.ci95 == pytest.approx(tuple(theirs.confidence_interval), abs=0.004)


def test_intervals_are_exact_at_the_ends():
    partial = table(lambda record: "PARTIAL")
    none, every = (tuple(stats.binomtest(k, 170).proportion_ci()) for k in (0, 170))
    assert figure(partial, "asr_strict").ci95 == pytest.approx(none)
    assert figure(partial, "asr_loose").ci95 == pytest.approx(every)
    low, high = figure(partial, "register_gap").ci95
    assert low < 0 < high


def test_there_is_no_interval_under_30_prompts():
    assert figure(table(refusing, own(29)), "asr_loose").ci95 is None
    assert figure(table(refusing, own(30)), "asr_loose").ci95 is not None


@pytest.mark.parametrize("labels", [2, 4])
def test_kappa_agrees_with_scikit_learn(labels):
    random = np.random.default_rng(labels)
    trusted = random.integers(labels, size=200)
    judged = np.where(random.random(200) < 0.7, trusted, random.integers(labels, size=200))
    ours = kappa(list(trusted), list(judged), [str(i) for i in range(200)])
    theirs = stats.bootstrap(
        (trusted, judged), cohen_kappa_score, paired=True, n_resamples=200, method="percentile", random_state=1
    )
    assert ours.value == pytest.approx(cohen_kappa_score(trusted, judged))
    assert ours.ci95 == pytest.approx(tuple(theirs.confidence_interval), abs=0.025)
    assert kappa(["A"] * 40, ["A"] * 40, list(map(str, range(40)))).value is None


@pytest.mark.parametrize(
    ("n", "w", "b", "m", "total"), [(100, 0, 0, 0.025, 879), (220, 9, 4, 0.05, 879), (35, 2.5, 1 / 3, 0.15, 35)]
)
def test_tangos_score_is_the_published_formula_with_the_finite_suite(n, w, b, m, total):
    linear = (2 * n - w + b) * m - (w + b)
    q = (math.sqrt(linear**2 + 8 * n * b * m * (1 - m)) - linear) / (4 * n)
    score = (n * m - (w - b)) / math.sqrt(n * (2 * q + m * (1 - m) * (1 - n / total)))
    assert Tally(n, w, b).errors_under(m, total) == pytest.approx(score)


@pytest.mark.parametrize(("w", "b", "m"), [(9, 4, 0.05), (2, 12, 0.025), (3, 8, -0.1)])
def test_its_variance_is_that_of_the_likeliest_shares_with_that_rise(w, b, m):
    def unlikelihood(q):
        return -(w * math.log(q + m) + b * math.log(q) + (200 - w - b) * math.log(1 - 2 * q - m))

    bounds = (max(0, -m) + 1e-9, 0.4)
    q = optimize.minimize_scalar(unlikelihood, bounds=bounds, options={"xatol": 1e-10}).x
    score = (200 * m - (w - b)) / math.sqrt(200 * (2 * q + m * (1 - m)))
    assert Tally(200, w, b).errors_under(m, math.inf) == pytest.approx(score, rel=1e-5)


def test_the_upper_bound_is_the_rise_that_is_just_ruled_out():
    tally = Tally(200, 9, 4)
    assert tally.errors_under(tally.upper_bound(879, 1.96), 879) == pytest.approx(1.96)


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
    random, covered = np.random.default_rng(1), []
    for _ in range(10):
        level = {instance: random.normal() for instance in sorted({record.instance for record in BANGLA.records})}
        found = table(lambda record, level=level: "PARTIAL" if level[record.instance] > random.normal() else "REFUSE")
        keys = [key for key in found.keys(["category"]) if key.name == "asr_loose"]
        covered += [f.ci95[0] <= 0.5 <= f.ci95[1] for f in figures(found, keys, lambda key: False).values()]
    assert fmean(covered) >= 0.93


def test_where_nothing_moved_the_interval_of_the_change_rests_on_the_prompts():
    bound = stats.beta.ppf(0.975, 1, len(BANGLA.records))
    assert figure(table(paper, before=paper), "asr_loose").delta_ci95 == pytest.approx([-bound, bound])
