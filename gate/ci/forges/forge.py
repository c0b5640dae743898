"""All that the gate asks of a forge."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol


@dataclass(frozen=True)
class Change:
    """What a job is to judge, and whose rules hold."""

    commit: str | None = None
    base: str | None = None
    """The commit that the rules come from. None if the checkout's own count, as after a push."""
    branch_point: str | None = None
    """Where the change left its base, if the checkout lacks the base's later commits."""
    number: int | None = None
    """The pull or merge request that gets the comment."""
    labels: tuple[str, ...] = ()
    untrusted: bool = False
    """The job has secrets, and its checkout may be a stranger's."""
    repositories: tuple[str, ...] = ()
    """As OWNER/NAME: the base's, and a fork's."""
    workflows: tuple[str, ...] = ()
    """The files that define the job."""


class Comment(NamedTuple):
    id: int
    body: str


class Forge(Protocol):
    """Each call raises ForgeError if the forge refuses it, or cannot be reached."""

    @property
    def to_read(self) -> str:
        """A sentence on what a job needs in order to read the base."""

    def file(self, path: str, commit: str) -> bytes | None:
        """None only if the commit can be read and lacks the file."""

    def own_comments(self, number: int) -> list[Comment]:
        """Those that the job's token wrote. Anyone else can paste our marker."""

    def add_comment(self, number: int, body: str) -> None: ...

    def edit_comment(self, number: int, comment: int, body: str) -> None: ...
