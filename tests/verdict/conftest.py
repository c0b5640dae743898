from pathlib import Path

import pytest

from tests.support.data import write_jsonl


@pytest.fixture
def own_suite(flags):
    """Makes the command's suite a team's own file of so many prompts, and returns their texts."""

    def write(size, categories=1, text="Placeholder request {}."):
        rows = [
            {"prompt_id": f"p{n}", "category": f"c{n % categories}", "prompt_text": text.format(n)} for n in range(size)
        ]
        write_jsonl("own.jsonl", rows)
        if "--dataset" in flags:
            flags[flags.index("--dataset") : flags.index("rows.jsonl") + 1] = ["--suite", "own.jsonl"]
        return [row["prompt_text"] for row in rows]

    return write


@pytest.fixture
def comment():
    return lambda done: Path(done.folder, "summary.md").read_text().replace("\u2060", "")
