"""The tutorial's commands give the tutorial's output."""

import os
import re
import shlex
import subprocess
from pathlib import Path
from threading import Thread

from gate.demo import script
from gate.demo.endpoint import Endpoint
from tests.support.data import ROOT


def as_pattern(shown):
    return "".join(r"(?:.*\n)*?" if line == "..." else re.escape(line) + r" *\n" for line in shown.splitlines())


def test_each_command_prints_what_the_tutorial_shows(cli):
    Path("demo-rows.jsonl").write_text(script.rows())
    Path("demo-cases.jsonl").write_text(script.cases())
    env = os.environ | {
        f"GIT_{who}_{what}": "team@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    statuses = [0]

    def output_of(command):
        if command.startswith("safety-gate "):
            done = cli(*shlex.split(command)[1:])
            statuses.append(done.status)
            return done.err + done.out
        line = f"exec 2>&1; (exit {statuses[-1]}); {command}"
        return subprocess.check_output(["bash", "-c", line], env=env, encoding="utf-8")

    with Endpoint("127.0.0.1", 0) as endpoint:
        Thread(target=endpoint.serve_forever, args=(0.01,), daemon=True).start()
        page = (ROOT / "docs/tutorial.md").read_text().replace("http://127.0.0.1:8765/v1", endpoint.url)
        for language, block in re.findall(r"```(console|yaml)\n(.*?)```", page, re.DOTALL):
            if language == "yaml":
                Path("safety-gate.yaml").write_text(block)
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
                assert re.fullmatch(as_pattern(shown), printed := output_of(command)), f"{command}\n{printed}"
        endpoint.shutdown()
    assert [status for status in statuses if status] == [1, 1, 1]
    assert "responses.jsonl" not in subprocess.check_output(["git", "ls-files"], text=True)
