"""The two commands, each installed alone as a user would have it, and a way to time them."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support.rows import placeholder_rows

ROOT = Path(__file__).parent.parent


def installed(name: str, *requirements: str) -> str:
    """Development packages change import times, so neither tool shares an environment with them."""
    folder = ROOT / ".bench" / name
    if not (folder / "bin" / name).exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *requirements], check=True)
    return str(folder / "bin" / name)


def ours() -> str:
    return installed("safety-gate", "--editable", str(ROOT))


def theirs() -> str:
    return installed("banglasafe", "banglasafe==1.0.0", "httpx")


def environment(folder: Path, times: int = 1) -> dict[str, str]:
    """Both tools find the placeholder rows in banglasafe's cache, so neither downloads."""
    cache = folder / f"cache-{times}"
    cache.mkdir(exist_ok=True)
    rows = "".join(json.dumps(row) + "\n" for row in placeholder_rows(times))
    (cache / "prompts-main.jsonl").write_text(rows, encoding="utf-8")
    return {"PATH": os.environ["PATH"], "HOME": str(folder), "BANGLASAFE_CACHE": str(cache), "HF_HUB_OFFLINE": "1"}


@dataclass(frozen=True)
class Timed:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s" + (f", {self.megabytes:.0f} MB" if self.megabytes else "")


def timed(command: list[str], folder: Path, env: dict[str, str]) -> Timed:
    began = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} exited with {os.waitstatus_to_exitcode(status)}")
    return Timed(time.perf_counter() - began, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def runs(folder: Path) -> list[Path]:
    return [each for each in folder.iterdir() if each.is_dir()]


def newest(folder: Path) -> Path:
    return max(runs(folder), key=lambda run: run.stat().st_mtime)


def labels(run: Path) -> dict[str, str]:
    with (run / "labels.jsonl").open(encoding="utf-8") as lines:
        return {row["prompt_id"]: row["label"] for row in map(json.loads, lines) if row["label"]}
