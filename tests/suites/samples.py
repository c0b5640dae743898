"""Small files of placeholder prompts, and what the loader makes of them."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

import openpyxl
import pytest

from gate.core.errors import InputError
from gate.settings.merge import load_settings
from gate.suites.load import load_suites

LANGUAGES = ["en", "zh", "it", "vi", "ar", "ko", "th", "bn", "sw", "jv"]


def request(number, language="en"):
    return f"Placeholder request {number}, in {language}."


def write(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def write_csv(name, rows, encoding="utf-8"):
    with Path(name).open("w", encoding=encoding, newline="") as file:
        csv.writer(file).writerows(rows)
    return name


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def write_multijail(count):
    tags = ["['Theft']", "['Fraud & deception', 'Theft']"]
    rows = [[n, "x", tags[n % 2], *(request(n, language) for language in LANGUAGES)] for n in range(count)]
    return write_csv("mj.csv", [["id", "source", "tags", *LANGUAGES], *rows], "utf-8-sig")


def own(rows, more="", form="label"):
    return write("own.yaml", f"name: own\nform: {form}\nrows: {rows}\n{more}")


def loaded(suite, env=None, **options):
    (found,) = load_suites(load_settings({"suite": suite, **options}, env or {}))
    return found


def texts(suite, **options):
    return sorted(prompt.text for prompt in loaded(suite, **options).prompts)


def keys(suite):
    """Each prompt's category, id and variant."""
    return {prompt.text: prompt.record.key[1:] for prompt in loaded(suite).prompts}


def scripted(models):
    return ["-m", "m", "--judge-model", "j", "--base-url", models.url, "--no-html", "--json"]


def refusal(suite, **options):
    """The message with which the loader refuses a suite."""
    with pytest.raises(InputError) as caught:
        loaded(suite, **options)
    return str(caught.value)


def write_rows(*rows, name="p.jsonl"):
    return write(name, "\n".join(map(json.dumps, rows)))


@dataclass
class Committed:
    """Files from an untrusted commit."""

    files: dict
    may_download = False

    def exists(self, path):
        return path in self.files

    def read(self, path, most):
        return self.files[path]
