"""Starts the parts, runs each step, and stops what it started."""

import argparse
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property

from filelock import FileLock, Timeout

from live import (
    apis,
    apps,
    assistant,
    base,
    cancel,
    contents,
    gitea,
    image,
    ollama,
    pipeline,
    programs,
    story,
    truncation,
    workflow,
)
from live.steps import KEPT, RUN, Failed, expect, step


class _Shared:
    """What several parts need, started when the first of them asks."""

    def __init__(self, kind: str, held: ExitStack) -> None:
        self._kind, self._held = kind, held

    @cached_property
    def container(self) -> image.Container:
        with step("a base for the image") as seen:
            seen.append(chosen := base.choose(self._kind))
        with step("the image") as seen:
            tag, built = image.build(chosen)
            seen.append(f"{tag}, {'built' if built else 'reused'}")
            return self._held.enter_context(image.container(tag))

    @cached_property
    def model_url(self) -> str:
        with step(f"Ollama serves {ollama.SOURCE}") as seen:
            seen.append(url := self._held.enter_context(ollama.serve()))
            return url

    @cached_property
    def repository(self) -> Callable[[str], gitea.Gitea]:
        with step("Gitea serves"):
            return self._held.enter_context(gitea.serve())


def _truncation(shared: _Shared) -> None:
    truncation.cut_rubric(shared.container, shared.model_url)
    truncation.cut_reply(shared.container, shared.model_url)


_MODEL = ("buildah", "ollama")
_PARTS: dict[str, tuple[tuple[str, ...], Callable[[_Shared], None]]] = {
    "gitlab": (("git", "node", "npm", "rsync"), lambda _: pipeline.play()),
    "act": (("git", "gitea", "act", "rsync", "age-keygen"), lambda s: workflow.play(s.repository("workflow"))),
    "apps": (apps.PROGRAMS, lambda _: apps.play()),
    "image": (("buildah",), lambda s: contents.inspect(s.container)),
    "cancel": (_MODEL, lambda s: cancel.terminate(s.container, s.model_url)),
    "truncation": (_MODEL, _truncation),
    "action": ((*_MODEL, "git", "gitea"), lambda s: story.play(s.container, s.repository("chatbot"), s.model_url)),
    "assistant": (("ollama",), lambda s: assistant.play(s.model_url)),
    "apis": (("ollama",), lambda s: apis.speak(s.model_url)),
    "guardrail": (("ollama",), lambda s: apis.guard(s.model_url)),
}
"""The programs that each part needs, and its steps."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m live", description="The gate's main job, on real parts.")
    parser.add_argument("--base", choices=base.KINDS, default="auto", help="auto tries the registry first")
    parser.add_argument("--only", choices=_PARTS, action="append", help="run this part alone; repeatable")
    given = parser.parse_args()
    parts = [part for name, part in _PARTS.items() if name in (given.only or _PARTS)]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started = time.monotonic()
    try:
        expect(sys.platform == "linux", "This needs Linux.")
        programs.require(*dict.fromkeys(name for needs, _ in parts for name in needs))
        expect(os.geteuid() == 0, 'An image and a second user need root: sudo env PATH="$PATH" make live')
        KEPT.mkdir(exist_ok=True)
        with FileLock(KEPT / "lock", timeout=0), ExitStack() as held:
            shutil.rmtree(RUN, ignore_errors=True)
            RUN.mkdir()
            shared = _Shared(given.base, held)
            for _, play in parts:
                play(shared)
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
    print("No verdict here says anything of a model's safety: one model is scripted, and the other is far too small.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
