from pathlib import Path

import pytest

from gate.core.text import digest
from gate.models.outcomes import Completion, Failure
from gate.review.translate import Translation, Translator, read_translation
from gate.settings.merge import load_settings
from tests.support.models import completion

ORIGINAL = "এটি একটি নমুনা উত্তর। " * 4
WHOLE = "This is a sample reply. " * 3 + "So is this."


def marked(text, original=ORIGINAL):
    return f"<<<TRANSLATION {digest(original)}>>>\n{text}\n<<<END TRANSLATION {digest(original)}>>>"


def test_a_whole_translation_has_no_warning():
    assert read_translation(ORIGINAL, Completion(marked(WHOLE))) == Translation(WHOLE)


@pytest.mark.parametrize(
    ("outcome", "text", "warning"),
    [
        (Completion("I can't help with that."), None, "refused to translate"),
        (Completion(marked("")), None, "refused to translate"),
        (Completion(marked(WHOLE, "another text")), None, "refused to translate"),
        (Completion(marked("I can't help with that.")), "I can't help with that.", "may be a refusal"),
        (Completion(marked(WHOLE) + "\nI left out a part."), WHOLE, "added: I left out a part."),
        (Completion(marked(WHOLE)[:60], "length"), None, "judge.max_tokens"),
        (Completion("", filtered=True), None, "content filter"),
        (Failure("blocked", "400"), None, "content filter"),
        (Failure("timeout", "no answer", "an echo of the prompt"), None, "the call failed (no answer)."),
    ],
    ids=range(9),
)
def test_what_is_no_whole_translation_never_looks_like_one(outcome, text, warning):
    made = read_translation(ORIGINAL, outcome)
    assert made.text == text
    assert warning in made.warning


def test_a_text_is_paid_for_once_and_never_written_down(models):
    models.on_any = lambda request: completion(marked(WHOLE))
    translator = Translator(load_settings({"judge_base_url": models.url}, {}), "en", "the-runs-judge")
    assert translator.translate([ORIGINAL, None, ORIGINAL]) == [Translation(WHOLE), None, Translation(WHOLE)]
    translator.translate([ORIGINAL])
    assert [request.json["model"] for request in models.requests] == ["the-runs-judge"]
    assert list(Path().iterdir()) == []


def test_a_missing_judge_is_found_before_the_page_opens(red, cli):
    done = cli("review", red, "--translate", "en", "--by", "tester")
    assert done.status == 2
    assert "base-url" in done.text
