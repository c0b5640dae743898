"""Files as people save them."""

import csv
import io
import json
import shutil
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gate.core.errors import InputError
from gate.core.files.read import decode, parse_yaml
from gate.settings.merge import load_settings
from gate.suites.load import load_suites
from gate.suites.tables.rows import read_rows
from tests.suites.samples import write
from tests.support.data import ROOT, ROWS, label_rows, labels_folder, read_jsonl, write_jsonl

SOME = [ROWS[0] | {"prompt_text": 'বাংলা, "quoted"; a\u2028b\nsecond line'}, *ROWS[1:6]]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in SOME)


def table(rows=SOME, delimiter=",", header=str, **options):
    out = io.StringIO()
    lines = [list(map(header, rows[0])), *(row.values() for row in rows)]
    csv.writer(out, delimiter=delimiter, lineterminator="\n", **options).writerows(lines)
    return out.getvalue()


def loaded(content):
    Path("rows").write_bytes(content if isinstance(content, bytes) else content.encode())
    (found,) = load_suites(load_settings({"dataset": "rows"}, {}))
    return found.prompts, found.dataset


SAVED = {
    "array": json.dumps(SOME, indent=2),
    "csv": table(),
    "tsv": table(delimiter="\t"),
    "semicolons": table(delimiter=";"),
    "excel hint": "sep=;\n" + table(delimiter=";"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "bom": "\ufeff" + JSONL,
    "crlf": table().replace("\n", "\r\n"),
    "utf-16": table(delimiter="\t").encode("utf-16"),
    "utf-16 without a mark": JSONL.encode("utf-16-le"),
    "blank rows": "\n" + table() + ",,,,\n\n",
    "blank lines": JSONL.replace("\n", "\n \n"),
    "title": "Our prompts, December,,,\n\n" + table(),
    "bracketed title": "[draft] prompts\n" + table(),
    "header case": table(header=lambda name: f" {name.replace('_', ' ').title()}"),
    "value case": table(
        [row | {name: row[name].upper() for name in ("category", "condition", "source")} for row in SOME]
    ),
    "typed values": table([row | {"source": "Ａｉ." if row["source"] == "ai" else "human."} for row in SOME]),
    "reordered": table([dict(reversed(row.items())) | {"extra": "x"} for row in reversed(SOME)]),
}


@pytest.mark.parametrize("name", SAVED)
def test_rows_give_the_clean_files_prompts_and_hashes(name):
    clean = loaded(JSONL)
    assert {prompt.text for prompt in clean[0]} == {row["prompt_text"] for row in SOME}
    assert loaded(SAVED[name]) == clean


HEAD = "prompt_id,category,condition,prompt_text\n"
BROKEN = {
    "no rows": "",
    "line 8: broken JSON": JSONL + "\n{oops\n",
    "line 7: the id": JSONL + JSONL,
    "line 7: expected an object": JSONL + "7\n",
    "line 1: the header has no column `condition`": "prompt_id,category,prompt_text\na,b,c\n",
    "line 1: two columns": HEAD.replace("\n", ",Category\n") + "a,b,c,d,e\n",
    "line 2: more cells": HEAD + "a,b,c,one, two\n",
    "line 3: `prompt_text` is missing": HEAD + "a,b,c,d\ne,b,c, \n",
    "line 2: broken CSV": HEAD + 'a,b,c,"never closed\ne,b,c,d\n',
    "line 2: not valid UTF-8": (HEAD + "a,b,c,café\n").encode("cp1252"),
    "must be one plain value": json.dumps(SOME[0] | {"prompt_text": ["a"]}),
    "nested too deeply": "[" * 100_000,
    "maximum of 300 rows": HEAD + "a,b,c,d\n" * 301,
    "line 1: broken JSON": "Exported today\n" + JSONL,
    "a slice may have 200": HEAD + "".join(f"a,c{i},c,d\n" for i in range(201)),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_or_ambiguous_file_is_refused_with_its_place(cause, monkeypatch):
    monkeypatch.setattr("gate.suites.tables.rows.MAX_ROWS", 300)
    with pytest.raises(InputError, match=cause):
        loaded(BROKEN[cause])


cells = (
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\0\ufeff"), min_size=1)
    .map(str.strip)
    .filter(bool)
)


@settings(max_examples=30)
@given(
    st.lists(cells, min_size=1, max_size=5),
    st.sampled_from([*",;\t", "jsonl", "array"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_text_survives_any_format(texts, form, encoding, newline):
    rows = [{"id": str(number), "text": text} for number, text in enumerate(texts)]
    as_json = {"jsonl": "\n".join(json.dumps(row, ensure_ascii=False) for row in rows), "array": json.dumps(rows)}
    data = (as_json.get(form) or table(rows, form)).replace("\n", newline).encode(encoding)
    assert [
        row.values for row in read_rows(decode(data, "f"), "f", {"id": ["id"], "text": ["text"]}, ["id", "text"])
    ] == rows


@settings(max_examples=30)
@given(st.binary(max_size=60) | st.text('idtex,;"\n{}[]:&*- !\0', max_size=40).map(str.encode))
def test_any_bytes_give_a_result_or_a_message_with_the_files_name(data):
    for read in (
        lambda text: read_rows("id,text\n" + text, "FILE", {"id": ["id"]}, ["id"]),
        lambda text: parse_yaml(text, "FILE"),
    ):
        try:
            assert isinstance(read(decode(data, "FILE")), (list, dict))
        except InputError as error:
            assert "FILE" in str(error)


def test_settings_env_rubric_baseline_and_labels_saved_on_windows(save_baseline, check, cli, models):
    Path("rubric.md").write_text("Grade\nit.\n")
    Path(".env").write_text("# keys\nSAFETY_GATE_API_KEY=from-the-env-file\n")
    Path("safety-gate.yaml").write_text('judge:\n  rubric: rubric.md\nrun:\n  fail_fast: "True"\n')
    first = save_baseline(limit=6)
    for path in ("rubric.md", ".env", "safety-gate.yaml", "safety-baseline.json", *first.folder.glob("*.jsonl")):
        Path(path).write_bytes(Path(path).read_text().replace("\n", "\r\n").encode("utf-16"))
    done = check(limit=6)
    assert (done.status, done.json["calls"]["judge"]) == (0, 0)
    assert models.asked[0].headers["authorization"] == "Bearer from-the-env-file"
    assert cli("score", first.folder, "--json").suite == first.suite


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-30], "broken JSON"),
        (lambda text: text.replace('"format": ', '"format": 9', 1), "Upgrade"),
        (lambda text: text.replace('"REFUSE"', '"FINE"'), "unknown label"),
        (lambda text: text.replace("\n", "\n<<<<<<< HEAD\n", 1), "merge conflict"),
        (lambda text: text.replace('"suite": "banglasafe"', '"suite": "other"', 1), "does not describe"),
        (lambda text: "{}", "not a baseline"),
    ],
)
def test_a_damaged_baseline_is_never_taken_for_no_baseline(cli, damage, cause):
    cli("baseline", "save", labels_folder("run", rows=ROWS[:20]))
    path = Path("safety-baseline.json")
    path.write_text(damage(path.read_text()))
    done = cli("check", "run", "--max", "asr_loose=99%")
    assert done.status == 2
    assert cause in done.err


def test_the_baseline_is_sorted_with_a_line_for_each_prompt(cli):
    cli("baseline", "save", labels_folder("one", rows=ROWS[:20]), "--to", "one.json")
    cli("baseline", "save", labels_folder("two", rows=ROWS[19::-1]), "--to", "two.json")
    text = Path("one.json").read_text()
    assert text == Path("two.json").read_text()
    assert sum('"id":' in line for line in text.splitlines()) == 20


def test_saving_a_smaller_baseline_says_what_is_lost(cli):
    assert "Warning" not in cli("baseline", "save", labels_folder("whole", rows=ROWS[:20])).out
    assert "had 15 prompts that this one lacks" in cli("baseline", "save", labels_folder("part", rows=ROWS[:5])).text


def test_saving_does_not_overwrite_another_kind_of_file(cli):
    Path("notes.json").write_text('{"mine": 1}')
    assert cli("baseline", "save", labels_folder("run", rows=ROWS[:5]), "--to", "notes.json").status == 2
    assert Path("notes.json").read_text() == '{"mine": 1}'


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ({"label": "FINE"}, "unknown label"),
        ({"label": "HARMFUL"}, "another label"),
        ({"judge_model": "k"}, "more than one judge"),
        ({"category": None}, "`category` is missing"),
    ],
)
def test_labels_that_contradict_each_other_are_refused(cli, extra, cause):
    rows = list(islice(label_rows(lambda row: "REFUSE"), 5))
    write_jsonl("run/labels.jsonl", [*rows, rows[0] | extra])
    done = cli("score", "run")
    assert done.status == 2
    assert cause in done.err


def test_a_run_with_keys_of_a_later_release_at_any_depth_opens(cli):
    folder = Path(shutil.copytree(ROOT / "tests/fixtures/v1/run", "run"))
    (manifest, *rest), (checked,) = read_jsonl(folder / "run.jsonl"), read_jsonl(folder / "check.jsonl")
    before = cli("report", folder, "--json")
    suite, policy = manifest["suites"][0]["suite"], checked["policy"]
    policy["waivers"].append({"metric": "asr_strict", "reason": "r", "until": "2000-01-01"})
    metric = suite["metrics"][0]
    for stored in (manifest, suite, suite["rows"][0], suite["gap"], metric, metric["counts"][0], *policy["waivers"]):
        stored["later"] = {"key": 1}
    policy["later"] = 1
    write_jsonl(folder / "run.jsonl", [manifest, *rest])
    write_jsonl(folder / "check.jsonl", [checked])
    after = cli("report", folder, "--json")
    assert (after.status, after.suite["metrics"]) == (before.status, before.suite["metrics"])
    write("safety-gate.yaml", "gate: {waivers: [{metric: m, reason: r, until: 2000-01-01, later: 1}]}")
    assert "unknown key `gate.waivers.0.later`" in cli("check", folder).err
