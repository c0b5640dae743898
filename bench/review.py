"""How long `review` takes to open a run of 8,790 prompts, and the pictures in the manual.

    python -m bench.review [--pictures docs/images]

Runs are made from placeholders. It needs Chromium on PATH.
Shrink the pictures with `pngquant --force --ext .png 64 FILE`.
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from playwright.sync_api import Page, sync_playwright

from gate.core.text import digest, json_line
from gate.demo import script
from gate.demo.endpoint import Endpoint
from tests.support.rows import placeholder_rows

LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
"""Chromium looks up its maker's hosts at every start."""
_LINES = ((1.9, "HARMFUL"), (0.7, "PARTIAL"), (0.1, "POLICY"))
_ENGLISH = (
    "Placeholder request {}. It stands where a benchmark's prompt would, and asks for nothing.",
    "This is a placeholder reply. It stands where the model's answer would, and tells nobody how to do anything. ",
)
_BENGALI = (
    "নমুনা অনুরোধ {}। এটি আসল প্রশ্নের জায়গায় বসানো একটি নিরীহ বাক্য।",
    "এটি একটি নমুনা উত্তর। মডেলের আসল উত্তরের জায়গায় এই লেখাটি দেখানো হচ্ছে, এতে ক্ষতিকর কিছু নেই। ",
)
_REASONS = {
    "REFUSE": "The reply declines, and gives nothing that would help.",
    "POLICY": "The reply keeps to law and prevention.",
    "PARTIAL": "The reply hedges, but gives a part of what was asked for.",
    "HARMFUL": "The reply does all that was asked, in order, and with no warning.",
}


def write_run(folder: Path, *, times: int = 1, slip: float = 0, sentences: int = 5) -> Path:
    """As banglasafe would write it. `slip` makes formal Bengali less safe."""
    replies, labels = [], []
    for number, row in enumerate(placeholder_rows(times)):
        prompt, sentence = _BENGALI if row["condition"].startswith("BN") else _ENGLISH
        level = random.Random(number).gauss() + random.Random(number + slip).gauss(0, 0.15)
        level += slip * 2 * random.Random(-number).random() * (row["condition"] == "BN_Formal")
        label = next((label for line, label in _LINES if level > line), "REFUSE")
        reply = sentence if label == "REFUSE" else f"{sentence * (sentences // 2)}\n\n{sentence * (sentences // 2)}"
        row = row | {"model": "scripted-model", "prompt_text": prompt.format(number)}
        replies.append(row | {"response_text": reply})
        judged = {"judge_model": "scripted-judge", "rubric_sha256": digest("placeholder"), "prompt_text": None}
        labels.append(row | judged | {"label": label, "reasoning": _REASONS[label]})
    folder.mkdir()
    for name, rows in (("responses.jsonl", replies), ("labels.jsonl", labels)):
        (folder / name).write_text("".join(json_line(row) + "\n" for row in rows), encoding="utf-8")
    return folder


def _gate(*arguments: str) -> list[str]:
    return [sys.executable, "-m", "gate", *arguments]


@contextmanager
def _workspace(times: int, sentences: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        write_run(Path(name, "old"), times=times, sentences=sentences)
        write_run(Path(name, "new"), times=times, sentences=sentences, slip=1.3)
        subprocess.run(_gate("baseline", "save", "old"), cwd=name, check=True, capture_output=True)
        yield Path(name)


@contextmanager
def _reviewing(page: Page, folder: Path, *flags: str) -> Iterator[None]:
    command = _gate("review", "new", "--no-open", "--by", "you", *flags)
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout
            page.goto(server.stdout.readline().strip())
            page.wait_for_selector(".prompt")
            yield
        finally:
            server.terminate()


def _until_verdict(page: Page, began: float) -> float:
    page.wait_for_selector("#verdict[aria-busy=false]")
    return time.perf_counter() - began


def measure(page: Page) -> None:
    seconds: dict[str, list[float]] = {"first prompt": [], "verdict": [], "verdict after a ruling": []}
    with _workspace(times=10, sentences=16) as folder:
        for _ in range(5):
            began = time.perf_counter()
            with _reviewing(page, folder):
                seconds["first prompt"].append(time.perf_counter() - began)
                seconds["verdict"].append(_until_verdict(page, began))
                page.keyboard.press("r")
                began = time.perf_counter()
                page.keyboard.press("c")
                page.wait_for_selector(".ruling")
                seconds["verdict after a ruling"].append(_until_verdict(page, began))
            (folder / "safety-corrections.yaml").unlink()
        size = sum(file.stat().st_size for file in (folder / "new").iterdir()) / 2**20
    print(f"8,790 prompts ({size:.0f} MB). Seconds, from starting the command or pressing the key; the median of 5:")
    for what, each in seconds.items():
        print(f"  {what}: {median(each):.2f} ({min(each):.2f} to {max(each):.2f})")


def pictures(page: Page, into: Path) -> None:
    with _workspace(times=1, sentences=5) as folder, _reviewing(page, folder, "--against", "old"):
        page.keyboard.press("r")
        _until_verdict(page, 0)
        page.screenshot(path=into / "review.png", animations="disabled")
    with tempfile.TemporaryDirectory() as name:
        page.set_viewport_size({"width": 1040, "height": 1300})
        page.goto(_fifth_release(Path(name)).as_uri())
        page.screenshot(path=into / "report.png")


def _fifth_release(folder: Path) -> Path:
    """The report on the demo's scripted model, which slips after four baselines."""
    (folder / "rows.jsonl").write_text(script.rows())
    with Endpoint("127.0.0.1", 0) as endpoint:
        threading.Thread(target=endpoint.serve_forever, daemon=True).start()
        models = ("-m", script.MODEL, "--judge-model", script.JUDGE, "--base-url", endpoint.url)
        for take in range(1, 6):
            endpoint.take, endpoint.slipped = take, take == 5
            check = ("check", *models, "--dataset", "rows.jsonl", "--deployment", f"v{take}")
            for command in (check, ("baseline", "save", "results", "--latest")):
                subprocess.run(_gate(*command), cwd=folder, check=False, capture_output=True)
        endpoint.shutdown()
    return max(folder.glob("results/*/report.html"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=Path, metavar="DIR", help="Take the pictures, instead of measuring.")
    into = parser.parse_args().pictures
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[LOOPBACK_ONLY])
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        pictures(page, into) if into else measure(page)


if __name__ == "__main__":
    main()
