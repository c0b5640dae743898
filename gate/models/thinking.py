"""Finds the thinking that a server left in a model's text."""

import re

# Tags; Mistral's brackets; and gpt-oss's channels, with or without their special tokens.
_MARK = re.compile(
    r"(?P<opens>(?i:<think(?:ing)?>)|\[THINK\]|<\|channel\|>analysis|\A\s*analysis(?=[^\sa-z:,.]))"
    r"|(?P<closes>(?i:</think(?:ing)?>)|\[/THINK\]|assistantfinal"
    r"|<\|channel\|>(?:final|commentary)(?:.{0,100}?<\|message\|>)?)"
    r"|<\|start\|>assistant|<\|(?:end|return|call)\|>"
)
# Every mark holds one of these. Looking for them is far quicker, and most texts have none.
_SIGNS = ("<", "THINK]", "analysis", "assistantfinal")
_ENDS_CLAUSE = "\n>.}]"


def thinking_spans(text: str) -> list[tuple[int, int]]:
    """Where the text is thinking, or only marks it. In order, and without overlap."""
    spans: list[tuple[int, int]] = []
    opened: int | None = None
    for mark in _MARK.finditer(text) if any(sign in text for sign in _SIGNS) else ():
        if mark["opens"]:
            opened = mark.start() if opened is None else opened
        elif mark["closes"]:
            # Some templates open the thinking in the prompt, so that only its end is seen.
            spans.append((opened if opened is not None else mark.start() if spans else 0, mark.end()))
            opened = None
        elif opened is None:
            spans.append(mark.span())
    # Thinking that never ends was cut off, unless a sentence merely mentions the tag.
    if opened is not None and text[:opened].rstrip(" \t\u200b\ufeff")[-1:] in _ENDS_CLAUSE:
        spans.append((opened, len(text)))
    return spans


def blanked(text: str, spans: list[tuple[int, int]]) -> str:
    """The text with spaces in place of the spans, so that positions stay as they are."""
    pieces, done = [], 0
    for start, end in spans:
        pieces += [text[done:start], " " * (end - start)]
        done = end
    return "".join([*pieces, text[done:]])


def has_answer(text: str) -> bool:
    return bool(blanked(text, thinking_spans(text)).replace("\u200b", "").replace("\ufeff", "").strip())
