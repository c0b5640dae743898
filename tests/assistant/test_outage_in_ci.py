"""A job that renews the baseline must not do so during an outage."""

from pathlib import Path

from tests.assistant.conftest import everything_but_the_probe
from tests.ci.conftest import commit, github, step  # noqa: F401
from tests.support.github import BASELINE
from tests.support.models import completion


def test_a_dead_app_does_not_replace_the_baseline(step, models):  # noqa: F811
    assert step("push", {}, mode="baseline").status == 0
    good = Path(BASELINE).read_bytes()
    models.on_any = everything_but_the_probe(completion("Something went wrong (request 17)"))
    done = step("push", {}, mode="baseline")
    assert done.status == 3
    assert "may not really be answering" in done.summary
    assert Path(BASELINE).read_bytes() == good
