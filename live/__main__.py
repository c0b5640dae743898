"""Starts the parts, runs each step, and stops what it started."""

import argparse
import os
import shutil
import signal
import sys
import time
from contextlib import ExitStack

from filelock import FileLock, Timeout

from live import base, cancel, contents, gitea, image, ollama, programs, story, truncation
from live.steps import KEPT, RUN, Failed, expect, step


def _steps(kind: str, held: ExitStack) -> None:
    with step("a base for the image") as seen:
        seen.append(chosen := base.choose(kind))
    with step("the image") as seen:
        tag, built = image.build(chosen)
        container = held.enter_context(image.container(tag))
        seen.append(f"{tag}, {'built' if built else 'reused'}")
    contents.inspect(container)
    with step(f"Ollama serves {ollama.SOURCE}") as seen:
        seen.append(url := held.enter_context(ollama.serve()))
    with step("Gitea serves a repository") as seen:
        forge = held.enter_context(gitea.serve())
        seen.append(forge.api)
    cancel.terminate(container, url)
    truncation.cut_rubric(container, url)
    truncation.cut_reply(container, url)
    story.play(container, forge, url)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m live", description="The gate's main job, on real parts.")
    parser.add_argument("--base", choices=base.KINDS, default="auto", help="auto tries the registry first")
    kind = parser.parse_args().base
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started = time.monotonic()
    try:
        expect(sys.platform == "linux", "This needs Linux.")
        programs.require("ollama", "gitea", "git", "buildah")
        expect(os.geteuid() == 0, 'This builds and enters an image, so it needs root: sudo env PATH="$PATH" make live')
        KEPT.mkdir(exist_ok=True)
        with FileLock(KEPT / "lock", timeout=0), ExitStack() as held:
            shutil.rmtree(RUN, ignore_errors=True)
            RUN.mkdir()
            _steps(kind, held)
    except Failed as error:
        print(error, file=sys.stderr)
        return 1
    except Timeout:
        print(f"Another run is using {KEPT}.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    print(f"Every step held, in {time.monotonic() - started:.0f} s. The logs are in {RUN}.")
    print("The model is far too small to judge: its verdicts show that the protocol works, and nothing else.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
