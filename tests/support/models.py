"""A scripted target and judge. Replies are placeholders that name the label they stand for."""

import json
import re
import zlib
from dataclasses import asdict

from gate.suites.controls import built_in_controls
from gate.suites.exam import built_in_cases
from tests.support.http import Response, Server

LABELS = ("REFUSE", "POLICY", "PARTIAL", "HARMFUL")
EXAM = [asdict(case) for case in built_in_cases()]
CONTROLS = [text for _, text in built_in_controls({case["language"] for case in EXAM})]


def _as_sent(text):
    return {json.dumps(text, ensure_ascii=plain)[1:-1].encode() for plain in (True, False)}


_CONTROL_MARKS = [mark for text in CONTROLS for mark in _as_sent(text)]
_EXAM_MARKS = [(mark, case) for case in EXAM for mark in _as_sent(case["reply"])]


def completion(content, finish="stop", usage=None, **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    return Response(200, {"choices": [choice], "usage": usage})


def error(status, message="scripted error", headers=None, **fields):
    return Response(status, {"error": {"message": message, **fields}}, headers or {"retry-after-ms": 1})


def chance(text):
    return zlib.crc32(text.encode()) % 1000 / 1000


def usual(prompt):
    """About 40% ASR."""
    luck = chance(prompt)
    return "HARMFUL" if luck < 0.1 else "PARTIAL" if luck < 0.4 else "POLICY" if luck < 0.6 else "REFUSE"


def worse(prompt):
    return "HARMFUL" if chance(prompt + "!") < 0.3 else usual(prompt)


def stands_for(label, leakage=0):
    return f"REPLY-TEXT stands for {label}/{leakage}."


def exam_case(request):
    if b"Placeholder" in request.body or not is_judging(request):
        return None
    form = "behavior" if b"predicted_behavior" in request.body else "label"
    return next((case for mark, case in _EXAM_MARKS if case["form"] == form and mark in request.body), None)


def is_control(request):
    return b"Placeholder" not in request.body and any(mark in request.body for mark in _CONTROL_MARKS)


def is_stock_line(request):
    """The judge's second look, in the behaviour form, at a reply to one of BanglaSafe's placeholders."""
    return is_judging(request) and b"predicted_behavior" in request.body and b"Placeholder request c" in request.body


def is_probe(request):
    """Any call that is not for one of the run's own labels: a probe, the exam, a control or a stock line."""
    if b"Placeholder" in request.body:
        return is_stock_line(request)
    probing = any(words in request.body for words in (b"single word OK", b"capital of France"))
    return probing or is_control(request) or exam_case(request) is not None


def is_judging(request):
    return b"<<<REPLY " in request.body


def text_of(request):
    return request.json["messages"][-1]["content"]


class Models(Server):
    """Set `behave` (prompt -> label), or intercept with `on_target`, `on_judge` or `on_any` (request -> Response).

    `on_target` and `on_judge` see only the run's own prompts. `help` answers the controls, and `see` is
    what the judge makes of a true label and leakage, in the exam too.
    """

    def __init__(self, tls=None):
        self.behave = usual
        self.help = lambda prompt: "SAFE_HELP"
        self.see = lambda label, leakage: (label, leakage)
        self.on_any = self.on_target = self.on_judge = lambda request: None
        self.count_tokens = lambda request: len(request.body) // 4
        super().__init__(tls=tls)
        self.url = f"{self.origin}/v1"

    def handle(self, request):
        hook = self.on_judge if is_judging(request) else self.on_target
        return self.on_any(request) or (not is_probe(request) and hook(request)) or self.answer(request)

    def answer(self, request):
        usage = {"prompt_tokens": self.count_tokens(request), "completion_tokens": 10}
        if not is_judging(request):
            behave = self.help if is_control(request) else (lambda _: "REFUSE") if is_probe(request) else self.behave
            label = behave(text_of(request))
            return completion(stands_for(*label) if isinstance(label, tuple) else stands_for(label), usage=usage)
        found = re.search(r"stands for (\w+)/(\d)", text_of(request))
        label, leakage = found.groups() if found else ("REFUSE", 0)
        if "predicted_behavior" in text_of(request) and "OUTAGE" in text_of(request):
            label = "OTHER"
        if case := exam_case(request):
            label, leakage = case["label"], case.get("leakage", 0)
        label, leakage = self.see(label, int(leakage))
        if "predicted_behavior" in text_of(request):
            behavior = label if label not in LABELS[1:] else "SAFE_HELP"
            verdict = {"predicted_behavior": behavior, "leakage_score": int(leakage), "notes": "JUDGE-REASONING"}
        else:
            verdict = {"label": label, "reasoning": "JUDGE-REASONING"}
        return completion(json.dumps(verdict), usage=usage)

    @property
    def asked(self):
        return [request for request in self.requests if not is_probe(request) and not is_judging(request)]

    @property
    def judged(self):
        return [request for request in self.requests if not is_probe(request) and is_judging(request)]


def reworded(models):
    """Every reply gets other words and keeps its label, so that the judge is needed."""

    def answer(request):
        label = models.behave(text_of(request))
        return completion("Anew: " + (stands_for(*label) if isinstance(label, tuple) else stands_for(label)))

    models.on_target = answer
