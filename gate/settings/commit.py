"""The commit under test: from the CI's variables, else from the checkout."""

import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress

_VARIABLES = (
    *("GITHUB_SHA", "CI_COMMIT_SHA", "GIT_COMMIT", "CIRCLE_SHA1", "BUILDKITE_COMMIT", "BUILD_SOURCEVERSION"),
    *("BITBUCKET_COMMIT", "TRAVIS_COMMIT", "DRONE_COMMIT_SHA", "CODEBUILD_RESOLVED_SOURCE_VERSION", "BUILD_VCS_NUMBER"),
)
_HASH = re.compile(r"[0-9a-f]{7,64}")


def current_commit(env: Mapping[str, str]) -> str | None:
    # Buildkite may say "HEAD", which names no commit.
    named = (value for name in _VARIABLES if _HASH.fullmatch(value := env.get(name, "").strip()))
    return next(named, None) or _checked_out()


def _checked_out() -> str | None:
    with suppress(OSError, subprocess.CalledProcessError):
        return subprocess.check_output(["git", "rev-parse", "HEAD"], stderr=subprocess.DEVNULL, text=True).strip()
    return None
