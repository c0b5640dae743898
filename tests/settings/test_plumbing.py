"""Journals, streams, URLs and retries, which every part shares."""

import os
from contextlib import closing
from pathlib import Path

import pytest

from gate.core.errors import InputError
from gate.core.files.write import Journal, read_journal, replace_file
from gate.core.net import public_url, retrying

FILE = Path("rows.jsonl")
TWO_ROWS = '{"a": 1}\n{"a": "বাংলা"}\n'


def rows():
    return [row for _, row in read_journal(FILE)]


def append(row):
    with closing(Journal(FILE)) as journal:
        journal.append(row)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_journal_saved_in_another_encoding_is_read_but_not_added_to(encoding):
    FILE.write_bytes(saved := TWO_ROWS.encode(encoding))
    assert rows() == [{"a": 1}, {"a": "বাংলা"}]
    with pytest.raises(InputError, match="Save it as UTF-8"):
        append({"a": 3})
    assert FILE.read_bytes() == saved


@pytest.mark.parametrize(("left", "kept"), [(TWO_ROWS.encode()[:-5], [{"a": 1}]), (b"\0" * 64, [])])
def test_a_torn_end_is_dropped(left, kept):
    FILE.write_bytes(left)
    assert rows() == kept
    append({"a": 3})
    assert rows() == [*kept, {"a": 3}]


def test_lines_that_end_in_cr_alone_are_not_taken_for_a_torn_one():
    FILE.write_bytes(saved := TWO_ROWS.replace("\n", "\r").encode())
    with pytest.raises(InputError, match="line 1: broken JSON"):
        rows()
    append({"a": 3})
    assert FILE.read_bytes().startswith(saved)


def test_a_journal_with_a_mark_or_a_lone_surrogate_is_read():
    FILE.write_text('\ufeff{"a": 1}\n \n{"a": "\\ud800"}\n', "utf-8")
    assert list(read_journal(FILE)) == [(1, {"a": 1}), (3, {"a": "\ud800"})]


def test_a_file_that_windows_holds_open_for_a_moment_is_replaced(monkeypatch):
    replace, refusals = Path.replace, [PermissionError(13, "Access is denied")]

    def held(draft, path):
        if refusals:
            raise refusals.pop()
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", held)
    replace_file(Path("out/file"), "one\ntwo")
    assert [path.read_bytes() for path in Path("out").iterdir()] == [b"one\ntwo"]


@pytest.mark.skipif(os.name == "nt", reason="only POSIX can start a process with a stream closed")
@pytest.mark.parametrize(("command", "status"), [("--version", 0), ("unknown", 2)])
def test_closed_streams_change_no_exit_status(spawn, command, status):
    assert spawn(command, stdout=None, stderr=None, preexec_fn=lambda: os.closerange(0, 3)).wait() == status


def test_a_stream_that_cannot_be_written_to_changes_no_exit_status(spawn):
    with Path(os.devnull).open() as read_only:
        assert spawn("unknown", stderr=read_only).wait() == 2


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("https://me:pw@llm.test:8443/v1?key=k#k", "https://llm.test:8443/v1"),
        ("https://llm.test/run/@cf/model", "https://llm.test/run/@cf/model"),
        *((typo, "") for typo in ("me:pw@llm.test/v1", "http:/me:pw@llm.test", "http://me:p/w@llm.test", "")),
    ],
)
def test_a_url_is_shown_without_its_login_or_query(written, shown):
    assert public_url(written) == shown


@pytest.mark.parametrize(("pause", "waits"), [(None, []), (0, [0.5, 1.0]), (7, [7, 7])])
def test_a_call_is_tried_three_times_if_its_error_allows(monkeypatch, pause, waits):
    slept = []
    monkeypatch.setattr("time.sleep", slept.append)
    with pytest.raises(ZeroDivisionError):
        retrying(lambda: 1 / 0, lambda error: pause)
    assert slept == waits
