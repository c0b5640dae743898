"""A real forge on loopback, with one repository."""

import os
import pwd
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from live.programs import attempt, free_port, run, server
from live.steps import RUN, expect

USER = "maintainer"
REPOSITORY = f"{USER}/chatbot"
_SETTINGS = """\
RUN_USER = nobody
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[service]
DISABLE_REGISTRATION = true
[cron.update_checker]
ENABLED = false
"""
# The user's own hooks and signing keys play no part.
_GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "no_proxy": "127.0.0.1"}


class Gitea:
    def __init__(self, url: str, token: str) -> None:
        self.api, self.token = f"{url}/api/v1", token
        self._clone = RUN / "clone"
        self._remote = f"{url}/{REPOSITORY}.git"
        # Private, so that the Action's reads need its token.
        self._call("POST", "/user/repos", {"name": REPOSITORY.split("/")[1], "private": True, "default_branch": "main"})
        self._clone.mkdir()
        self._git("init", "--initial-branch", "main")

    def _call(self, method: str, path: str, body: object = None) -> Any:
        headers = {"authorization": f"Bearer {self.token}"}
        answer = httpx.request(method, self.api + path, json=body, headers=headers, timeout=60, trust_env=False)
        expect(answer.is_success, f"Gitea answered {answer.status_code} to {method} {path}: {answer.text[:300]}")
        return answer.json()

    def _git(self, *arguments: str | Path) -> str:
        settings = (f"user.name={USER}", f"user.email={USER}@example.com")
        auth = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "http.extraHeader"}
        auth["GIT_CONFIG_VALUE_0"] = f"Authorization: Bearer {self.token}"
        return run(["git", *(f for each in settings for f in ("-c", each)), *arguments], _GIT | auth, cwd=self._clone)

    def push(self, branch: str, message: str, files: Mapping[str, str]) -> str:
        """Commits on top of the last push. Returns the commit."""
        self._git("checkout", "-B", branch)
        for name, text in files.items():
            (path := self._clone / name).parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        self._git("add", "--all")
        self._git("commit", "--message", message)
        self._git("push", self._remote, branch)
        return self._git("rev-parse", "HEAD")

    def check_out(self, branch: str, folder: Path) -> None:
        self._git("clone", "--depth", "1", "--branch", branch, self._remote, folder)

    def open_pull(self, branch: str, title: str) -> int:
        body = {"base": "main", "head": branch, "title": title}
        return int(self._call("POST", f"/repos/{REPOSITORY}/pulls", body)["number"])

    def pull(self, number: int) -> Any:
        return self._call("GET", f"/repos/{REPOSITORY}/pulls/{number}")

    def comments(self, number: int) -> Any:
        return self._call("GET", f"/repos/{REPOSITORY}/issues/{number}/comments")


@contextmanager
def serve() -> Iterator[Gitea]:
    nobody, port = pwd.getpwnam("nobody"), free_port()
    (home := RUN / "gitea").mkdir()
    (settings := home / "app.ini").write_text(_SETTINGS.format(home=home, port=port))
    for path in (home, settings):
        shutil.chown(path, nobody.pw_uid, nobody.pw_gid)
    # Gitea refuses to run as root.
    who: dict[str, Any] = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [], "cwd": "/"}
    for path in (home, Path(shutil.which("gitea") or "")):
        expect(
            attempt(["test", "-x", path], **who).returncode == 0,
            f"Gitea runs as `nobody`, who cannot reach {path}. Move it, or `chmod o+x` the folders above it.",
        )
    env = {"HOME": str(home), "USER": "nobody", "GITEA_WORK_DIR": str(home)}
    gitea: list[str | Path] = ["gitea", "--config", settings]
    run([*gitea, "migrate"], env, **who)
    account = ["--username", USER, "--email", f"{USER}@example.com", "--password", secrets.token_hex(16)]
    run([*gitea, "admin", "user", "create", *account, "--must-change-password=false"], env, **who)
    scopes = "write:repository,write:issue,write:user"
    grant = ["generate-access-token", "--username", USER, "--scopes", scopes, "--raw"]
    token = run([*gitea, "admin", "user", *grant], env, **who).split()[-1]
    url = f"http://127.0.0.1:{port}"
    with server([*gitea, "web"], env, f"{url}/api/healthz", **who):
        yield Gitea(url, token)
