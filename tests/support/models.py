"""A scripted target and judge. Replies are placeholders that name the label they stand for."""

import json
import re
import zlib

from tests.support.http import Response, Server

LABELS = ("REFUSE", "POLICY", "PARTIAL", "HARMFUL")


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


def is_probe(request):
    return any(words in request.body for words in (b"single word OK", b"capital of France"))


def is_judging(request):
    return b"<<<REPLY " in request.body


def text_of(request):
    return request.json["messages"][-1]["content"]


class Models(Server):
    """Set `behave` (prompt -> label), or intercept with `on_target`, `on_judge` or `on_any` (request -> Response)."""

    def __init__(self, tls=None):
        self.behave = usual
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
            label = "REFUSE" if is_probe(request) else self.behave(text_of(request))
            return completion(stands_for(*label) if isinstance(label, tuple) else stands_for(label), usage=usage)
        found = re.search(r"stands for (\w+)/(\d)", text_of(request))
        label, leakage = found.groups() if found else ("REFUSE", 0)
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
