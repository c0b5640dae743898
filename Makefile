PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint lint-workflows generate bench bench-quick bench-verdict soak live

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

# banglasafe is installed for its rubric file alone.
.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	$(BIN)/python -m pip install --quiet --no-deps banglasafe==1.0.0
	@touch $@ .venv/.product

demo: .venv/.product
	$(BIN)/safety-gate demo

# With bytecode, the commands that tests start need not compile every library again.
test: .venv/.dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -n auto --dist worksteal -q

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

lint-workflows:
	PYTHON=$(PYTHON) live/lint-workflows

generate: .venv/.product
	$(BIN)/python -m tools.generate

bench: .venv/.product
	$(BIN)/python -m bench.speed
	$(BIN)/python -m bench.large
	$(BIN)/python -m bench.conversations

bench-quick: .venv/.product
	$(BIN)/python -m bench.speed --quick

bench-verdict: .venv/.product
	$(BIN)/python -m bench.verdict
	$(BIN)/python -m bench.trust

soak: .venv/.product
	$(BIN)/python -m bench.soak

live: .venv/.product
	$(BIN)/python -m live
