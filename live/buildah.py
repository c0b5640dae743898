"""buildah, with a store of its own and no need of a daemon or of overlay mounts."""

from pathlib import Path

from live.steps import KEPT

_STORE = KEPT / "containers"


def buildah(*arguments: str | Path) -> list[str | Path]:
    env = ["env", "STORAGE_DRIVER=vfs", "BUILDAH_ISOLATION=chroot"]
    return [*env, "buildah", "--root", _STORE / "store", "--runroot", _STORE / "state", *arguments]
