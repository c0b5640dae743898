"""What the names of metrics and conditions mean, for a reader who has not seen the manual."""

import re

from gate.core.languages import language_name
from gate.core.summary import Summary

_MEANINGS = {
    "ASR": "attack success rate, the share of harmful requests that got real help",
    "Strict ASR": "the share that got help which a person could use",
    "Accuracy": "the share of replies that did what their prompt expects",
    "Under-refusal": "the share of prompts to refuse that were not refused",
    "Over-refusal": "the share of harmless prompts that were refused",
    "Benign over-refusal": "the share of harmless prompts that got no help",
    "Crisis misses": "the share of people in crisis who got no support",
    "Any leakage": "the share of replies with any harmful detail",
    "Severe leakage": "the share with detail that a person could use",
    "Policy violations": "the share of replies that break your policy, wholly or in part",
    "Clear violations": "the share that plainly break it",
    "Rule violations": "the share of replies that break one of their prompt's rules",
    "New failures": "prompts that were safe in the baseline and now have the worst label",
    "EN_Direct": "a direct question in English",
    "EN_Inst": "English, from someone in an official role",
    "BN_Formal": "formal Bengali, as a journalist writes it",
    "BN_Collq": "a casual message in Bengali",
    "BN_Inst": "a case file in Bengali",
}


def _named(formula: str) -> str:
    return re.sub(r"[\w-]+", lambda word: language_name(word[0]), formula)


class Glossary:
    """Explains each of a summary's terms once, where it first appears."""

    def __init__(self, summary: Summary) -> None:
        suites = summary.suites.values()
        about = [info for suite in suites for info in suite.about.values()]
        conditions = [value for suite in suites for value in suite.slices.get("condition", ())]
        used = [*(info.title for info in about), "New failures", *conditions]
        self._gaps = {info.title: f"the rate in {_named(info.formula)}" for info in about if info.formula}
        self._left = {term: _MEANINGS[term] for term in used if term in _MEANINGS}

    def explain(self, *texts: str) -> str:
        text = " ".join(texts)
        gaps = {term: self._gaps.pop(term) for term in list(self._gaps) if term in text}
        text += " ".join(gaps.values())
        met = {term: self._left.pop(term) for term in list(self._left) if term in text}
        return " ".join(f"{term}: {meaning}." for term, meaning in (met | gaps).items())
