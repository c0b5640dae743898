"""Talking to the runner: outputs, the job summary, annotations, and who owns the files.

No `add-mask` is sent: no key is ever printed, and off a runner that command would print it.
"""

import os
import secrets
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from gate.core.text import defuse_commands, one_line, well_formed

MOST_ANNOTATIONS = 10


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _command(line: str) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(well_formed(line).encode() + b"\n")
    sys.stdout.flush()


def annotate(level: Literal["error", "warning", "notice"], message: str, title: str = "Safety gate") -> None:
    heading = _data(defuse_commands(one_line(title, 200))).replace(":", "%3A").replace(",", "%2C")
    _command(f"::{level} title={heading}::{_data(defuse_commands(one_line(message, 4000)))}")


def _append(path: str | None, text: str) -> None:
    if path:
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(well_formed(text))


def set_outputs(outputs: Mapping[str, str], env: Mapping[str, str]) -> None:
    lines = []
    for name, value in outputs.items():
        if "\n" in value or "\r" in value:
            closer = secrets.token_hex(16)
            lines.append(f"{name}<<{closer}\n{value}\n{closer}\n")
        else:
            lines.append(f"{name}={value}\n")
    _append(env.get("GITHUB_OUTPUT"), "".join(lines))


def add_summary(markdown: str, env: Mapping[str, str]) -> None:
    _append(env.get("GITHUB_STEP_SUMMARY"), markdown)


def hand_over(paths: list[Path], env: Mapping[str, str]) -> None:
    """The container runs as root. Later steps do not, and must be able to read and delete what it wrote."""
    if not hasattr(os, "geteuid") or os.geteuid() != 0:
        return
    workspace = Path(env.get("GITHUB_WORKSPACE") or ".").resolve()
    owner = workspace.stat()
    roots = [workspace, *([Path(temp).resolve()] if (temp := env.get("RUNNER_TEMP")) else [])]
    for path in (path.resolve() for path in paths if path.exists()):
        if above := [parent for parent in path.parents if any(map(parent.is_relative_to, roots))]:
            inside = [Path(top, name) for top, folders, files in os.walk(path) for name in (*folders, *files)]
            for each in (*above, path, *inside):
                if each.lstat().st_uid == 0:
                    os.lchown(each, owner.st_uid, owner.st_gid)
