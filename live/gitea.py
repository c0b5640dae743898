"""A real forge on loopback, and repositories on it."""

import os
import pwd
import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from gate.ci.forges.rest import dig
from live.programs import attempt, free_port, run, server
from live.steps import RUN, Failed, expect

USER = "maintainer"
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


def git(folder: Path, *arguments: str | Path, env: Mapping[str, str] | None = None) -> str:
    author = ("-c", f"user.name={USER}", "-c", f"user.email={USER}@example.com")
    return run(["git", *author, *arguments], _GIT | dict(env or {}), cwd=folder)


class Gitea:
    """One repository."""

    def __init__(self, url: str, token: str, name: str) -> None:
        self.api, self.token, self.repository = f"{url}/api/v1", token, f"{USER}/{name}"
        self._clone = RUN / f"clone-{name}"
        self._remote = f"{url}/{self.repository}.git"
        # Private, so that the Action's reads need its token.
        self._call("POST", "/user/repos", {"name": name, "private": True, "default_branch": "main"})
        self._clone.mkdir()
        self._git("init", "--initial-branch", "main")

    def _call(self, method: str, path: str, body: object = None) -> Any:
        headers = {"authorization": f"Bearer {self.token}"}
        answer = httpx.request(method, self.api + path, json=body, headers=headers, timeout=60, trust_env=False)
        expect(answer.is_success, f"Gitea answered {answer.status_code} to {method} {path}: {answer.text[:300]}")
        return answer.json()

    def _git(self, *arguments: str | Path) -> str:
        auth = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "http.extraHeader"}
        auth["GIT_CONFIG_VALUE_0"] = f"Authorization: Bearer {self.token}"
        return git(self._clone, *arguments, env=auth)

    def push(self, branch: str, message: str, files: Mapping[str, str], start: str = "HEAD") -> str:
        """Commits on top of `start`, by default the last push. Returns the commit."""
        self._git("checkout", "-B", branch, *([] if start == "HEAD" else [start]))
        for name, text in files.items():
            (path := self._clone / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        self._git("add", "--all")
        self._git("commit", "--message", message)
        self._git("push", self._remote, branch)
        self._wait_for(f"branches/{branch}", ("commit", "id"), commit := self._git("rev-parse", "HEAD"))
        return commit

    def _wait_for(self, path: str, field: tuple[str, ...], value: object) -> Any:
        """Gitea takes a moment to notice a push."""
        for _ in range(150):
            with suppress(Failed):
                if dig(found := self._call("GET", f"/repos/{self.repository}/{path}"), *field) == value:
                    return found
            time.sleep(0.2)
        raise Failed(f"Gitea's {path} did not follow the push.")

    def read(self, name: str) -> str:
        return (self._clone / name).read_text("utf-8")

    def check_out(self, branch: str, folder: Path) -> None:
        self._git("clone", "--depth", "1", "--branch", branch, self._remote, folder)

    def open_pull(self, branch: str, title: str, base: str = "main") -> int:
        self._wait_for("", ("empty",), False)
        body = {"base": base, "head": branch, "title": title}
        return int(self._call("POST", f"/repos/{self.repository}/pulls", body)["number"])

    def edit_pull(self, number: int, **fields: str) -> None:
        self._call("PATCH", f"/repos/{self.repository}/pulls/{number}", fields)

    def pull_at(self, number: int, commit: str) -> Any:
        return self._wait_for(f"pulls/{number}", ("head", "sha"), commit)

    def add_label(self, number: int, name: str) -> Any:
        labels = f"/repos/{self.repository}/labels"
        known = next((label for label in self._call("GET", labels) if label["name"] == name), None)
        label = known or self._call("POST", labels, {"name": name, "color": "#888888"})
        self._call("POST", f"/repos/{self.repository}/issues/{number}/labels", {"labels": [label["id"]]})
        return label

    def comments(self, number: int) -> Any:
        return self._call("GET", f"/repos/{self.repository}/issues/{number}/comments")


@contextmanager
def serve() -> Iterator[Callable[[str], Gitea]]:
    """Yields a function that makes a repository."""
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
        yield partial(Gitea, url, token)
