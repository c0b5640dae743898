"""The image's base: the Dockerfile's own, or a likeness of it where no registry can be reached."""

import re
import shutil

from live.buildah import buildah
from live.programs import attempt, require, run
from live.steps import KEPT, ROOT, expect

KINDS = ("auto", "registry", "debootstrap")
_RELEASE = "trixie"
_NAME = "localhost/safety-gate-base"
_LOCAL = f"{_NAME}:{_RELEASE}"


def choose(kind: str) -> str:
    """Returns the name of a base that is in the store."""
    if kind != "debootstrap":
        official = re.findall(r"^ARG BASE=(\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[0]
        name = f"{_NAME}:{official[-12:]}"
        if _stored(name):
            return name
        # buildah takes a tag or a digest, not both.
        source = "docker://" + re.sub(r":[^@]*@", "@", official)
        if (pulled := attempt(["timeout", "300", *buildah("pull", "--quiet", source)])).returncode == 0:
            run(buildah("tag", pulled.stdout.strip(), name))
            return name
        expect(kind == "auto", f"{official} could not be pulled. Try `--base debootstrap`.")
    if not _stored(_LOCAL):
        _bootstrap()
    return _LOCAL


def _stored(name: str) -> bool:
    return attempt(buildah("images", "--quiet", name)).returncode == 0


def _mirror() -> list[str]:
    """The Debian mirror that this machine uses; with none, debootstrap has its own default."""
    if not shutil.which("apt-get"):
        return []
    return run(["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]).split()[:1]


def _bootstrap() -> None:
    require("debootstrap")
    shutil.rmtree(tree := KEPT / "debootstrap", ignore_errors=True)
    packages = "--include=ca-certificates,python3,python3-venv"
    # In a mount namespace of its own, an interrupted run leaves no /proc mounted in the tree.
    run(["unshare", "--mount", "debootstrap", "--variant=minbase", packages, _RELEASE, tree, *_mirror()])
    # As in the official image, `python` and a pip that can be uninstalled are in /usr/local.
    run(["chroot", tree, "/usr/bin/python3", "-m", "venv", "/usr/local"])
    for unused in ("usr/share/python-wheels", "usr/share/doc", "usr/share/locale", "var/cache/apt", "var/lib/apt"):
        shutil.rmtree(tree / unused, ignore_errors=True)
    container = run(buildah("from", "scratch"))
    run(buildah("add", "--quiet", container, tree, "/"))
    run(buildah("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container))
    run(buildah("commit", "--quiet", "--rm", container, _LOCAL))
    shutil.rmtree(tree)
