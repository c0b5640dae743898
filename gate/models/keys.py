"""Keys that expire, and so come from a command."""

import asyncio
import re
import subprocess

from gate.core.errors import Inconclusive
from gate.core.text import Redactor
from gate.models.threads import in_thread
from gate.settings.endpoint import Role, flag

_SECONDS = 60


class KeyCommand:
    """Runs once for all the calls that wait for it."""

    def __init__(self, command: str, role: Role, redactor: Redactor) -> None:
        self._command, self._name, self._redactor = command, flag(role, "api-key-command"), redactor
        self._key = ""
        self._running = asyncio.Lock()
        self._failed: Inconclusive | None = None

    async def key(self, refused: str = "") -> str:
        """The newest key. The command runs again only if that is the one that was `refused`."""
        async with self._running:
            if self._key == refused and not self._failed:
                try:
                    self._key = await self._fetch()
                except Inconclusive as error:
                    self._failed = error
        if self._failed:
            raise self._failed
        return self._key

    def _run(self) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            self._command, shell=True, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )

    async def _fetch(self) -> str:
        done = await in_thread(self._run)
        if isinstance(done, subprocess.TimeoutExpired):
            cause = f"did not end within {_SECONDS} s"
        elif isinstance(done, BaseException):
            cause = "could not be started"
        elif done.returncode:
            cause = f"exited with {done.returncode}"
        elif not re.fullmatch(rb"[!-~]+", printed := done.stdout.strip()):
            cause = "must print the key and nothing else"
        else:
            self._redactor.add([key := printed.decode()])
            return key
        # Neither the command nor its output is quoted: either may hold a secret.
        raise Inconclusive(f"The command of {self._name} {cause}. Run it by hand to see why.")
