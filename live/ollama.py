"""A real model server on loopback."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from live.programs import attempt, free_port, run, server
from live.steps import KEPT, RUN

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL, CRAMPED = "smollm2", "smollm2-2k"
CONTEXTS = {MODEL: 8192, CRAMPED: 2048}
_IMPORTED = "smollm2-weights"


def _weights() -> Path:
    hub, folder = KEPT / "hub", KEPT / "weights"
    if not folder.exists():
        run([sys.executable, "-m", "venv", hub])
        run([hub / "bin/python", "-m", "pip", "install", "--quiet", "huggingface_hub"])
        files = ("config", "generation_config", "special_tokens_map", "tokenizer", "tokenizer_config")
        names = ["model.safetensors", *(f"{name}.json" for name in files)]
        run([hub / "bin/hf", "download", SOURCE, *names, "--local-dir", partial := KEPT / "weights.partial"])
        partial.rename(folder)
    return folder


def _create(name: str, modelfile: str, env: dict[str, str], *flags: str) -> None:
    (file := RUN / "Modelfile").write_text(modelfile)
    run(["ollama", "create", name, "--file", file, *flags], env)


@contextmanager
def serve() -> Iterator[str]:
    """Yields the OpenAI-compatible URL."""
    host = f"127.0.0.1:{free_port()}"
    (home := KEPT / "ollama").mkdir(exist_ok=True)
    env = {
        "HOME": str(home),
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_HOST": host,
        "OLLAMA_NO_CLOUD": "1",
        # With one slot, the target's calls would keep pushing the rubric out of the cache.
        "OLLAMA_NUM_PARALLEL": "2",
        # On a CPU it makes long requests slower.
        "OLLAMA_FLASH_ATTENTION": "0",
    }
    with server(["ollama", "serve"], env, f"http://{host}/api/version"):
        if attempt(["ollama", "show", _IMPORTED], env).returncode:
            _create(_IMPORTED, f"FROM {_weights()}\n", env, "--quantize", "q8_0")
        # Its threads spin while they wait for each other: with one on every core, any other work stalls them all.
        threads = max(1, len(os.sched_getaffinity(0)) // 2)
        for name, context in CONTEXTS.items():
            _create(name, f"FROM {_IMPORTED}\nPARAMETER num_ctx {context}\nPARAMETER num_thread {threads}\n", env)
        yield f"http://{host}/v1"
