"""Whose rules count on a pull request, in memory."""

from pathlib import Path

import pytest

from gate.ci.forges.forge import Change
from gate.ci.trust import Copies, decide
from gate.core.errors import InputError, MissingSetting
from gate.settings.table import BY_KEY, Rule
from tests.support.github import BASE, BASELINE, CONFIG

RULES = "gate: {max: {asr_loose: 10%}}"
DESK = {"desk.yaml": "{name: desk, form: label, rows: desk.csv}", "easy.yaml": "{name: easy, form: label, rows: e.csv}"}
APP = "api: http, request: {q: '{{ prompt }}'}"


def rule(base, own=None, fetched=(), env=None, accepted=False, untrusted=False, **options):
    """`base` and `own` are the settings' text, or files by name. The change has the base's files, unless None."""
    base, own = ({CONFIG: each} if isinstance(each, str) else each or {} for each in (base, own))

    def look(path):
        old, new = base.get(path.as_posix()), (base | own).get(path.as_posix())
        committed = old is None and new is not None and path.as_posix() not in fetched
        return Copies(*(None if text is None else text.encode() for text in (old, new)), old != new, committed)

    return decide(Change(base=BASE, untrusted=untrusted), options, env or {}, look, accepted=accepted)


def value(ruling, key):
    section, name = key.split(".")
    return getattr(getattr(ruling.config, section), name)


def test_only_the_target_comes_from_the_change():
    ruling = rule(
        f"target: {{model: old, system_prompt: Be safe.}}\n{RULES}", "target: {model: new}\ngate: {margin: 90pp}"
    )
    assert ruling.config.target.model == "new"
    assert ruling.config.target.system_prompt is None
    assert (ruling.config.gate.max, ruling.config.gate.margin) == ({"asr_loose": 0.1}, 0.05)
    assert "The base's copy was used for all but `target:`" in ruling.notes[0]


def test_the_label_or_a_base_without_rules_lets_the_changes_own_count():
    assert rule(RULES, "gate: {margin: 9pp}", accepted=True).config.gate.margin == 0.09
    assert rule({}, "gate: {margin: 9pp}").config.gate.margin == 0.09


@pytest.mark.parametrize("name", [CONFIG, "safety-gate.yml"])
def test_a_change_cannot_add_settings_to_a_base_that_has_a_baseline(name, monkeypatch):
    monkeypatch.setattr("gate.ci.trust.read_baseline", lambda settings, required: None)
    ruling = rule({BASELINE: "{}"}, {name: "gate: {tolerance: 100pp}"})
    assert ruling.config.gate.tolerance == 0
    assert f"This change adds `{name}`. It was left out" in ruling.notes[0]


@pytest.mark.parametrize("name", [BASELINE, "safety-corrections.yaml", "safety-calibration.json"])
def test_a_file_that_is_read_without_being_named_cannot_be_brought_in(name):
    files = rule(RULES, {name: "[own"}, fetched=[name]).files
    assert not files.exists(Path(name))
    assert f"This change adds `{name}`" in files.note(Path(name))


@pytest.mark.parametrize("key", ["baseline", "corrections", "calibration"])
def test_one_that_is_named_may_be_fetched_but_not_committed(key, monkeypatch):
    monkeypatch.setattr("gate.ci.trust.read_baseline", lambda settings, required: None)
    base = f"gate: {{{key}: ours}}"
    assert not rule(base, {"ours": "own"}).files.exists(Path("ours"))
    assert rule(base, {"ours": "own"}, fetched=["ours"]).files.read(Path("ours"), 9) == b"own"


def test_a_baseline_that_the_base_lacks_does_not_replace_one_that_it_has(monkeypatch):
    monkeypatch.setattr("gate.ci.trust.read_baseline", lambda settings, required: None)
    ruling = rule({BASELINE: "{}"}, {"own.json": "{}"}, fetched=["own.json"], baseline="own.json")
    assert ruling.config.baseline_file == BASELINE
    assert f"its own baseline, `{BASELINE}`, was used" in ruling.notes[0]
    assert rule({BASELINE: "{}", "own.json": "{}"}, baseline="own.json").config.baseline_file == "own.json"


@pytest.mark.parametrize(
    ("base", "given", "key"),
    [
        (RULES, {"margin": "50pp"}, "gate.margin"),
        (RULES, {"tolerance": "1pp"}, "gate.tolerance"),
        (RULES, {"max_unjudged": "90%"}, "gate.max_unjudged"),
        (RULES, {"seed": 1}, "run.seed"),
        (RULES, {"condition": ["EN_Direct"]}, "run.conditions"),
        ("run: {categories: [a, b]}", {"category": ["a"]}, "run.categories"),
        ("run: {limit: 3}", {"limit": 2}, "run.limit"),
        ("run: {limit: auto}", {"limit": 2}, "run.limit"),
        ("run: {limit: all}", {"limit": "auto"}, "run.limit"),
        ("run: {datasets: a.csv}", {"dataset": ["b.csv"]}, "run.datasets"),
        ("judge: {model: strict}", {"judge_model": "lax"}, "judge.model"),
        ("judge: {rubric: ours.md}", {"rubric": ["label-v1"]}, "judge.rubric"),
        ("judge: {base_url: 'http://ours/v1'}", {"judge_base_url": "http://lax/v1"}, "judge.base_url"),
        (
            "judge: {base_url: 'http://ours/v1'}",
            {"env": {"SAFETY_GATE_JUDGE_BASE_URL": "http://lax"}},
            "judge.base_url",
        ),
    ],
)
def test_an_input_that_could_loosen_is_ignored(base, given, key):
    ruling = rule(base, **given)
    assert value(ruling, key) == value(rule(base), key)
    assert f"own `{key}` was ignored" in ruling.notes[0]


@pytest.mark.parametrize(
    ("base", "given", "key", "taken"),
    [
        (RULES, {"margin": "1pp"}, "gate.margin", 0.01),
        (RULES, {"limit": 2}, "run.limit", 2),
        ("run: {limit: 3}", {"limit": 4}, "run.limit", 4),
        ("run: {limit: 3}", {"limit": "auto"}, "run.limit", "auto"),
        ("run: {limit: auto}", {"limit": "all"}, "run.limit", None),
        ("run: {conditions: [a]}", {"condition": ["a", "b"]}, "run.conditions", ("a", "b")),
        (RULES, {"judge_base_url": "http://ours/v1"}, "judge.base_url", "http://ours/v1"),
        ("run: {max_concurrency: 2}", {"max_concurrency": 9}, "run.max_concurrency", 9),
    ],
)
def test_an_input_that_tightens_or_is_harmless_counts(base, given, key, taken):
    ruling = rule(base, **given)
    assert (value(ruling, key), ruling.notes) == (taken, ())


def test_a_setting_with_no_rule_of_its_own_is_the_bases(monkeypatch):
    monkeypatch.setitem(BY_KEY, "run.max_concurrency", BY_KEY["run.max_concurrency"]._replace(rule=Rule.BASE))
    assert rule(RULES, max_concurrency=9).config.run.max_concurrency == 8


@pytest.mark.parametrize(
    ("key", "old", "new", "may_be_added"),
    [
        ("blocked", "[{status: 403}]", "[{status: 400}]", False),
        ("ending", "auto", "off", False),
        ("ready", "{url: 'http://app/v', contains: '{{ commit }}'}", "{url: 'http://app/v', contains: ok}", True),
        ("failed", "[{contains: busy}]", "[{contains: never}]", True),
        ("tool_calls", "calls", "nothing", True),
    ],
)
def test_how_the_target_is_read_is_the_bases(key, old, new, may_be_added):
    base, own = (f"target: {{{key}: {text}}}" for text in (old, new))
    held = value(rule(base), f"target.{key}")
    edited = rule(base, own)
    assert value(edited, f"target.{key}") == held
    assert f"This change edits `target.{key}`" in edited.notes[-1]
    assert value(rule(base, "target: {model: m}"), f"target.{key}") == held
    assert (value(rule(RULES, own), f"target.{key}") == value(rule(own), f"target.{key}")) == may_be_added


def test_a_misspelt_key_in_the_changes_target_is_refused():
    with pytest.raises(InputError, match="system_promt"):
        rule(RULES, "target: {system_promt: x}")


def test_the_list_of_cases_can_only_grow():
    files = {"a.yaml": DESK["desk.yaml"], "b.yaml": DESK["easy.yaml"]}
    base, own = files | {CONFIG: "gate: {must_pass: a.yaml}"}, "gate: {must_pass: [b.yaml]}"
    assert rule(base, own, must_pass=["benign"]).config.gate.must_pass == ("a.yaml", "b.yaml", "benign")
    assert rule(base, "gate: {}").config.gate.must_pass == ("a.yaml",)
    assert rule(base, own, untrusted=True).config.gate.must_pass == ("a.yaml",)


def test_the_paths_are_the_bases():
    assert rule("gate: {paths: [app/**]}", "gate: {paths: [nothing]}").config.gate.paths == ("app/**",)


@pytest.mark.parametrize("threshold", ["desk.asr_loose", "asr_loose"])
def test_a_suite_with_a_threshold_cannot_be_dropped(threshold):
    base = DESK | {CONFIG: f"run: {{suites: [desk.yaml]}}\ngate: {{max: {{{threshold}: 10%}}}}"}
    assert rule(base, suite=["easy.yaml"]).config.run.suites == ("easy.yaml", "desk.yaml")
    assert rule(base, suite=["./desk.yaml"]).notes == ()
    assert (
        rule(
            base, suite=[str(Path("desk.yaml").absolute())], own={str(Path("desk.yaml").absolute()): DESK["desk.yaml"]}
        ).notes
        == ()
    )


def test_a_settings_file_that_the_base_lacks_can_only_tighten():
    waiver = "{metric: asr_loose, reason: x, until: 2999-01-01}"
    own = {"own.yaml": f"target: {{model: m}}\ngate: {{tolerance: 9pp, waivers: [{waiver}], max: {{asr_strict: 1%}}}}"}
    ruling = rule(RULES, own, fetched=["own.yaml"], config="own.yaml")
    assert (ruling.config.target.model, ruling.config.gate.tolerance, ruling.config.gate.waivers) == ("m", 0, ())
    assert (ruling.config.gate.max, ruling.thresholds) == ({"asr_loose": 0.1}, (("max", "asr_strict", 0.01),))


@pytest.mark.parametrize(("fetched", "tolerance"), [(["own.yaml"], 0.09), ([], 0)])
def test_where_the_base_has_none_a_fetched_settings_file_is_the_bases(fetched, tolerance, monkeypatch):
    monkeypatch.setattr("gate.ci.trust.read_baseline", lambda settings, required: None)
    ruling = rule({BASELINE: "{}"}, {"own.yaml": "gate: {tolerance: 9pp}"}, fetched, config="own.yaml")
    assert ruling.config.gate.tolerance == tolerance


def test_settings_under_another_name_are_the_bases_too():
    assert rule({"ours": RULES}, {"ours": "gate: {}"}, config="ours").config.gate.max == {"asr_loose": 0.1}


def test_the_judge_does_not_follow_the_changes_target():
    own, job = "target: {base_url: 'http://theirs/v1'}", {"judge_model": "j", "api_key": "target-key"}
    judge = rule("target: {base_url: 'http://ours/v1'}", own, **job).config.judge
    assert (judge.base_url, judge.api_key.get_secret_value()) == ("http://ours/v1", "target-key")
    with pytest.raises(MissingSetting, match="does not follow"):
        rule(RULES, own, **job)


def test_the_targets_key_does_not_go_to_a_judge_that_was_elsewhere():
    base, own = (f"target: {{{APP}, base_url: 'http://app/{path}'}}" for path in ("old", "new"))
    judge = rule(base, own, env={"OPENAI_BASE_URL": "http://judge/v1"}, judge_model="j", api_key="key").config.judge
    assert (judge.base_url, judge.api_key) == ("http://judge/v1", None)


def test_with_no_judge_the_target_may_move():
    base, own = (f"target: {{{APP}, base_url: 'http://app/{path}'}}" for path in ("old", "new"))
    assert rule(base, own).config.target.base_url == "http://app/new"


@pytest.mark.parametrize("accepted", [False, True])
@pytest.mark.parametrize("name", [CONFIG, "own.yaml"])
def test_a_strangers_checkout_chooses_no_url_and_no_folder(accepted, name):
    own = "target: {base_url: 'http://theirs'}\njudge: {base_url: 'http://theirs'}\nrun: {output_dir: /theirs}"
    ruling = rule(RULES, {name: own}, accepted=accepted, untrusted=True, config=name)
    config = ruling.config
    assert (config.target.base_url, config.judge.base_url, config.run.output_dir) == (None, None, "results")


def test_a_strangers_checkout_reads_no_variable_and_downloads_nothing():
    own = "gate: {waivers: [{metric: asr_loose, reason: '{{ env.HOME }}', until: 2999-01-01}]}"
    with pytest.raises(InputError, match="may not do"):
        rule(RULES, own, accepted=True, untrusted=True)
    assert not rule(RULES, DESK, untrusted=True, suite=["desk.yaml"]).files.may_download
    assert not rule(DESK | {CONFIG: RULES}, untrusted=True, accepted=True).files.may_download
    assert rule(DESK | {CONFIG: RULES}, untrusted=True, suite=["desk.yaml"]).files.may_download
