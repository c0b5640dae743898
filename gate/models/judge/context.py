"""Notices a server that silently cuts a long request, as Ollama does, with HTTP 200.

Where it cuts varies, so the test is growth: if more text brings no more `prompt_tokens`, text was dropped.
"""

from dataclasses import dataclass, field

PADDING = " আজ আবহাওয়া ভালো, নদীর ধারে হাঁটা যায়।" * 16
_LEAST_GROWTH = len(PADDING.split()) // 2
_SMALLEST_CONTEXT = 128
REMEDY = (
    "Raise its context size (in Ollama, OLLAMA_CONTEXT_LENGTH=16384 or a Modelfile's num_ctx), "
    "or choose a shorter rubric."
)


def grew(before: int, padded: int) -> bool:
    return padded - before >= _LEAST_GROWTH


def is_count(tokens: int | None) -> bool:
    """Proxies report 0 or another stand-in when they do not know."""
    return tokens is not None and tokens >= _SMALLEST_CONTEXT


@dataclass
class Gauge:
    """Predicts a request's tokens from the two probes, so that only a doubtful call costs a second one."""

    rubric_tokens: int
    per_ascii: float
    per_other: float
    most_seen: int
    known: dict[int, bool] = field(default_factory=dict)
    """Token counts that were tested -> whether the server cuts there."""

    @classmethod
    def measured(cls, rubric: str, item: str, tokens: int, padded: int) -> "Gauge":
        per_ascii = tokens / (len(rubric) + len(item))
        return cls(round(len(rubric) * per_ascii), per_ascii, (padded - tokens) / len(PADDING), padded)

    def doubts(self, item: str, tokens: int) -> bool:
        plain = len(item.encode("ascii", "ignore"))
        expected = plain * self.per_ascii + (len(item) - plain) * self.per_other
        if self.rubric_tokens + 1.5 * expected <= self.most_seen:
            return False
        at_round_size = any(min(tokens % step, -tokens % step) <= 6 for step in (512, 1000))
        return at_round_size or tokens < self.rubric_tokens + 0.7 * expected
