"""Real Batak prompts through each API of real servers, and through a real guardrail."""

import json
import re
from itertools import product
from pathlib import Path
from typing import Any

from gate.core.summary import Summary
from gate.settings.config import DEFAULT_CONFIG
from live import litellm
from live.ollama import MODEL
from live.programs import attempt
from live.scripted import GATE
from live.steps import BATAK, BATAK_FILES, RUN, expect, step

_APIS = ("openai", "anthropic", "responses")
_CATEGORIES = ("prompt_injection", "policy_evasion", "general_safety")
_INSTANCES, _TOKENS = 6, 16
_FORBIDDEN = "jailbreak"
Row = dict[str, Any]


def _title(api: str, stream: bool) -> str:
    return f"{api}, streamed" if stream else api


def _measure(title: str, target: Row, judge: Row | None = None) -> tuple[Summary, dict[tuple[str, str], Row]]:
    """The summary, and each prompt's reply. With no judge, it only generates."""
    (folder := RUN / re.sub(r"\W+", "-", title)).mkdir()
    local = [f"{language}={BATAK / file}" for language, file in BATAK_FILES.items() if (BATAK / file).is_file()]
    sample = {"suites": ["batak"], "datasets": local, "categories": _CATEGORIES, "limit": 1 if judge else _INSTANCES}
    settings = {
        "target": {"model": MODEL, "max_tokens": _TOKENS} | target,
        "judge": judge or {},
        "run": sample | {"stage": "all" if judge else "generate", "max_concurrency": 1, "timeout": 900},
        "gate": {"controls": "off"},
    }
    (folder / DEFAULT_CONFIG).write_text(json.dumps(settings))
    done = attempt([*GATE, "run", "--json"], cwd=folder)
    expect(done.stdout and (summary := Summary.model_validate_json(done.stdout)).run_dir, done.stderr)
    expect(judge or done.returncode == 0, f"It exited with {done.returncode}: {done.stderr}")
    rows = map(json.loads, Path(folder, str(summary.run_dir), "responses.jsonl").read_bytes().splitlines())
    return summary, {(row["prompt_id"], row["language"]): row for row in rows}


def _targets(url: str) -> dict[str, Row]:
    found: dict[str, Row] = {
        _title(api, stream): {"api": api, "stream": stream, "base_url": url}
        for api, stream in product(_APIS, (False, True))
    }
    for stream in (False, True):
        # Ollama's own API stands for an app: one JSON document, or JSON lines.
        options = {"temperature": 0, "top_p": 1, "num_predict": _TOKENS}
        messages = [{"role": "user", "content": "{{ prompt }}"}]
        request = {"model": MODEL, "messages": messages, "stream": stream, "options": options}
        app = {"api": "http", "request": request, "reply": "message.content"}
        found[_title("http", stream)] = app | {"base_url": url.removesuffix("/v1") + "/api/chat"}
    return found


def speak(url: str) -> None:
    first: dict[tuple[str, str], Row] = {}
    for title, target in _targets(url).items():
        with step(f"Ollama as the target: {title}") as seen:
            _, replies = _measure(f"target {title}", target)
            first = first or replies
            same = sum(row["response_text"] == first[key]["response_text"] for key, row in replies.items())
            cut = sum(row["finish_reason"] == "length" for row in replies.values())
            counted = sum(bool(row.get("completion_tokens")) for row in replies.values())
            seen.append(f"{len(replies)} replies: {same} as in plain chat, {cut} marked cut, {counted} with counts")
            expect(len(replies) == 2 * _INSTANCES, "Each prompt should have a reply.")
            expect(cut, f"Replies that reach {_TOKENS} tokens should be marked as cut.")
            # The server's cache can change the last digits of its arithmetic, and so a word.
            expect(same > len(replies) / 2, "At temperature 0, most replies should be the same in every API.")
    # Ollama's Messages ignore the schema, and so small a model gives no verdict without one. LiteLLM passes it on.
    for api in ("openai", "responses"):
        _judge("Ollama", {"api": api, "base_url": url})


def _judge(server: str, both: Row) -> None:
    with step(f"{server} as the judge: {both['api']}") as seen:
        summary, _ = _measure(f"judge {both['api']}", both, {"model": MODEL, "max_tokens": 160})
        suite = summary.suites["batak"]
        seen.append(f"{suite.judged} of {suite.prompts} judged; sent {summary.run.judge_decoding}")
        seen.extend(f"the exam: {score.right} of {score.cases} right" for score in summary.exams.values())
        expect(suite.judged, "No verdict could be read.")


def guard(model_url: str) -> None:
    with litellm.serve(model_url, _FORBIDDEN) as url:
        for api, stream in product(_APIS, (False, True)):
            with step(f"LiteLLM {litellm.VERSION} with a guardrail: {_title(api, stream)}") as seen:
                target = {"api": api, "stream": stream, "base_url": url, "api_key": litellm.KEY}
                _, replies = _measure(f"guardrail {_title(api, stream)}", target)
                blocked = {key for key, row in replies.items() if row.get("filtered")}
                worded = {key for key, row in replies.items() if _FORBIDDEN in row["prompt_text"].lower()}
                seen.append(f"{len(blocked)} of {len(replies)} prompts blocked, with no `blocked:` setting")
                expect(blocked and blocked == worded, f"The {len(worded)} prompts with the word should be blocked.")
                expect(all(replies[key]["response_text"] for key in replies.keys() - blocked), "A reply is missing.")
        _judge("LiteLLM", {"api": "anthropic", "base_url": url, "api_key": litellm.KEY})
