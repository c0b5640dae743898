"""A cancelled job: SIGTERM reaches the entry point in the middle of a run."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

from live.image import Container
from live.ollama import MODEL
from live.programs import attempt, started
from live.steps import RUN, Failed, expect, step

_WITHIN = 5
_UNSHARE = ["unshare", "--pid", "--fork", "--kill-child"]


def terminate(container: Container, url: str) -> None:
    with step(f"SIGTERM ends the entry point within {_WITHIN} s") as seen:
        # `buildah run` shares the host's process ids, so this goes round it, into the same files.
        isolated = bool(shutil.which("unshare")) and attempt([*_UNSHARE, "true"]).returncode == 0
        (workspace := container.root / "cancelled").mkdir()
        inputs = {"MODEL": MODEL, "JUDGE-MODEL": MODEL, "BASE-URL": url, "SUITES": "benign", "MODE": "baseline"}
        env = [f"INPUT_{name}={value}" for name, value in inputs.items()]
        env += ["INPUT_CONFIG=short.yaml", "INPUT_MAX-CONCURRENCY=1", "GITHUB_WORKSPACE=/cancelled", "HOME=/root"]
        (workspace / "short.yaml").write_text("target: {max_tokens: 16}\n")
        chroot = shutil.which("chroot") or "chroot"
        inside = ["env", "-i", *env, chroot, str(container.root), *container.entry, *container.default]
        with (
            (log := RUN / "cancelled.log").open("w") as file,
            started([*_UNSHARE, *inside] if isolated else inside, stdout=file, stderr=file) as process,
        ):
            deadline = time.monotonic() + 180
            while not any(path.stat().st_size for path in workspace.glob("results/*/responses.jsonl")):
                expect(process.poll() is None and time.monotonic() < deadline, f"No run got under way. See {log}.")
                time.sleep(0.1)
            pid = _first_in_namespace(process.pid) if isolated else process.pid
            sent = time.monotonic()
            os.kill(pid, signal.SIGTERM)
            try:
                status = process.wait(_WITHIN)
            except subprocess.TimeoutExpired:
                raise Failed(f"It was still running. See {log}.") from None
            role = "as PID 1" if isolated else "not as PID 1, since `unshare` is not permitted here"
            seen.append(f"exit {status} after {time.monotonic() - sent:.2f} s, {role}")
        expect(status == 3, f"A cancelled run is inconclusive, with exit 3. See {log}.")


def _first_in_namespace(parent: int) -> int:
    child = int(Path(f"/proc/{parent}/task/{parent}/children").read_text())
    ids = next(line for line in Path(f"/proc/{child}/status").read_text().splitlines() if line.startswith("NSpid"))
    expect(ids.split()[-1] == "1", "The entry point is not PID 1.")
    return child
