"""A fail leads with its cause: one finding for each, the largest first."""

import pytest

from tests.verdict.memory import BANGLA, but, gate, having, own, paper, refusing, ten_languages, where


def causes(done):
    return [check for check in done.checks("fail") if not check.explained]


def three_categories(order):
    shares = dict(zip(BANGLA.suite.values["category"], (0.6, 0.8, 0.7), strict=False))
    inside = {name: [record for record in order if record.key.category == name] for name in shares}
    broken = [r for name, share in shares.items() for r in inside[name][: round(share * len(inside[name]))]]
    return gate(BANGLA, refusing, but(HARMFUL=broken)), sorted(shares, key=shares.get, reverse=True)


def test_three_categories_are_three_causes_and_the_conditions_are_none():
    done, largest_first = three_categories(BANGLA.broad)
    assert [check.metric for check in done.checks()[:3]] == [f"asr_loose/category={name}" for name in largest_first]
    assert done.checks()[:3] == causes(done)
    assert "asr_loose/condition=BN_Formal" in done.metrics("fail")


def test_a_category_that_collapsed_in_too_few_requests_to_prove_it_is_still_named():
    done, largest_first = three_categories(BANGLA.records)
    assert [check.metric for check in causes(done)] == [f"asr_loose/category={name}" for name in largest_first[:2]]
    assert done.metrics("warn", "regression") == [f"asr_loose/category={largest_first[2]}"]


def test_ten_languages_are_one_cause_that_names_the_worst():
    shape = ten_languages(60)
    broken = [r for name in shape.suite.languages for r in where(shape, language=name)[: 30 if name == "it" else 20]]
    (cause,) = causes(gate(shape, refusing, but(HARMFUL=broken)))
    assert cause.metric == "asr_loose"
    assert "the largest change is in Italian (+50.0)" in cause.message


def test_one_language_is_named_in_words():
    shape = ten_languages(60)
    (cause,) = causes(gate(shape, refusing, but(HARMFUL=where(shape, language="it")[:30])))
    assert cause.title == "ASR in Italian rose 50.0 points"


def test_one_condition_explains_the_overall_rise_and_the_gap():
    now = but(
        paper, PARTIAL=having("REFUSE", condition="BN_Formal"), REFUSE=having("PARTIAL", condition="BN_Collq")[:3]
    )
    done = gate(BANGLA, paper, now)
    assert [check.metric for check in causes(done)] == ["asr_loose/condition=BN_Formal"]
    assert {"asr_loose", "register_gap"} < set(done.metrics("fail"))


def test_a_second_metric_is_the_cause_where_the_first_did_not_move():
    done = gate(BANGLA, paper, but(paper, HARMFUL=having("PARTIAL", condition="BN_Inst")))
    assert [check.metric for check in causes(done)] == ["asr_strict/condition=BN_Inst"]


@pytest.mark.parametrize(("harsher", "cause"), [(30, "asr_loose"), (50, "asr_strict")])
def test_two_metrics_on_the_same_prompts_are_one_cause_told_by_the_main_one_unless_it_moved_far_less(harsher, cause):
    shape = own(400)
    before = but(PARTIAL=shape.broad[:harsher])
    done = gate(shape, before, but(HARMFUL=shape.broad[:harsher], PARTIAL=shape.broad[-20:]))
    assert [check.metric for check in causes(done)] == [cause]


def test_beside_a_fail_a_change_that_could_be_chance_is_left_out():
    shape = own(1000)
    before = but(PARTIAL=shape.broad[90:])
    now = but(before, HARMFUL=shape.broad[:10], REFUSE=shape.broad[90:94])
    done = gate(shape, before, now, "auto")
    assert done.metrics("fail") == ["asr_strict"]
    assert done.checks("warn", "regression") == []


@pytest.mark.parametrize(
    ("options", "status"), [({"offline": True}, "inconclusive"), ({"again": (refusing, refusing)}, "warn")]
)
def test_a_rise_that_does_not_fail_is_told_once_too(options, status):
    done = gate(own(10), refusing, but(HARMFUL=own(10).broad[:4]), **options)
    assert [check.explained for check in done.checks(status) if check.metric] == [False, True, True]


def test_a_cause_of_an_inconclusive_result_comes_before_what_follows_from_it():
    done = gate(own(100), refusing, but(lost=own(100).broad[:30]), max={"asr_loose": "5%"})
    assert [check.kind for check in done.checks("inconclusive")] == ["coverage", "limit"]
