# Each target first sets up what it needs, in .venv. Pass options as in: make reproduce ARGS="--quick --seed 1"
PYTHON ?= python3
BIN := .venv/bin
CPU_TORCH := $(BIN)/pip install --quiet --no-deps "torch==2.13.0+cpu"

.PHONY: reproduce test test-fast lint bench leaderboard pictures

reproduce: .venv/.base
	$(BIN)/wishful-gym reproduce $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 $(ARGS)

test-fast: .venv/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 -m "not slow" $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench .venv-gymnax/.ready
	GYMNAX_PYTHON=.venv-gymnax/bin/python $(BIN)/python benchmarks/run.py $(ARGS)

leaderboard: .venv/.dev
	$(BIN)/python agents/leaderboard.py $(ARGS)

pictures: .venv/.dev
	$(BIN)/python docs/pictures.py

.venv/.base: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e .
	touch $@

# On Linux, plain torch brings gigabytes of CUDA. Where there is no CPU build, the next step takes the plain one.
.venv/.torch: .venv/.base
	$(CPU_TORCH) 2>/dev/null || $(CPU_TORCH) --index-url https://download.pytorch.org/whl/cpu || true
	touch $@

.venv/.dev: .venv/.torch
	$(BIN)/pip install --quiet -e ".[rl,bayes,web,cluster,dev]"
	touch $@

.venv/.bench: .venv/.torch
	$(BIN)/pip install --quiet -e ".[rl,web,bench]"
	touch $@

# gymnax pins an older Gymnasium.
.venv-gymnax/.ready:
	$(PYTHON) -m venv .venv-gymnax
	.venv-gymnax/bin/pip install --quiet jax gymnax
	touch $@
