"""What the image holds, and what it must not."""

import json

from gate.core import assets
from live.image import Container
from live.steps import RUN, expect, step

_TOOLS = ("pip", "pip3", "uv", "hatchling", "gcc", "cc", "make")
_PLACES = ("usr/**/bin", "usr/**/*-packages", "opt/**/bin", "opt/**/*-packages")


def inspect(container: Container) -> None:
    with step("the image holds the published rubric and bytecode, and no build tools") as seen:
        done = container.cli(RUN / "info", "info", "--json")
        expect(done.returncode == 0, f"`info` exited with {done.returncode}: {done.stderr}")
        info = json.loads(done.stdout)
        found = info["rubrics"].get("published")
        expect(found and assets.cohort().rubric_sha256.startswith(found), f"The published rubric is {found}.")
        seen.append(f"Python {info['python']}, published rubric {found}")
        folders = [folder for place in _PLACES for folder in container.root.glob(place)]
        left = [path for folder in folders for path in folder.iterdir() if path.name in _TOOLS]
        expect(not left, f"Build tools were left in: {left}")
        sources = list(container.root.glob("opt/safety-gate/lib/**/*.py"))
        bare = [path for path in sources if not any(path.parent.glob(f"__pycache__/{path.stem}.*.pyc"))]
        expect(sources and not bare, f"Of {len(sources)} modules, {len(bare)} have no bytecode.")
