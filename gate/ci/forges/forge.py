"""All that the gate asks of a forge."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

Cause = Literal["label or base", "title", "other"]


@dataclass(frozen=True)
class Label:
    """The accept label, where it is set now."""

    just_set: bool = False
    """Setting it started this job."""
    set_by: str = ""
    """The forge's id for the last time that it was set, if a label starts no job there."""
    before_push: str | None = None
    """If a push started this job, the commit that the label was set on at the latest."""


@dataclass(frozen=True)
class Change:
    """What a job is to judge, and whose rules hold."""

    commits: tuple[str, ...] = ()
    """The change's own commit, and then the test merge, if there is one."""
    base: str | None = None
    """The commit that the rules come from. None if the checkout's own count, as after a push."""
    branch_point: str | None = None
    """Where the change left its base, if the checkout lacks the base's later commits."""
    request: int | None = None
    """The pull or merge request, also in a merge queue."""
    label: Label | None = None
    cause: Cause = "other"
    """What started the job. A second attempt is always `other`."""
    untrusted: bool = False
    """The job has secrets, and its checkout may be a stranger's."""
    repositories: tuple[str, ...] = ()
    """As OWNER/NAME: the base's, and a fork's."""
    workflows: tuple[str, ...] = ()
    """The files that define the job."""

    @property
    def commit(self) -> str | None:
        return next(iter(self.commits), None)


class Comment(NamedTuple):
    id: int
    body: str


class Forge(Protocol):
    """Each call raises ForgeError if the forge refuses it, or cannot be reached."""

    @property
    def commit(self) -> str | None:
        """Known without a call, as `number` is, so that a job that fails at once can still say so."""

    @property
    def number(self) -> int | None:
        """The request that gets the comment."""

    @property
    def to_read(self) -> str:
        """A sentence on what a job needs in order to read the base."""

    @property
    def to_post(self) -> str:
        """A sentence on what it needs in order to comment."""

    def change(self) -> Change: ...

    def changed_files(self) -> set[str] | None:
        """After `change`. A renamed file has both names. None unless the list is known to be whole."""

    def file(self, path: str, commit: str) -> bytes | None:
        """None only if the forge itself says that the commit lacks the file."""

    def own_comments(self, number: int) -> list[Comment]:
        """Those that the job's token wrote. Anyone else can paste our marker."""

    def add_comment(self, number: int, body: str) -> None: ...

    def edit_comment(self, number: int, comment: int, body: str) -> None: ...

    def download_command(self, evidence: Path | None) -> str | None:
        """What fetches this job's evidence, given its path in the repository's folder."""
