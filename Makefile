PYTHON ?= python3
BIN := .venv/bin
# Further arguments for pytest, like: make test ARGS="-k respawn"
ARGS ?=

.PHONY: install test test-long test-browser lint format generate pin demo demo-down demo-gitea images push e2e e2e-upgrade bench chaos simulate

install: .venv/installed

.venv/installed: pyproject.toml requirements-dev.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements-dev.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --requirements requirements-dev.txt
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --no-build-isolation --editable .
	touch $@

test: install
	$(BIN)/python -m tests.support.programs
	$(BIN)/pytest --numprocesses 3 --dist loadfile -m "not long" $(ARGS)

test-long: install
	$(BIN)/python -m tests.support.programs
	$(BIN)/pytest --numprocesses 3 -m long $(ARGS)

test-browser: install
	$(BIN)/python -m tests.support.programs
	$(BIN)/pytest --numprocesses 2 tests/browser $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/generate.py --check

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

generate: install
	$(BIN)/python scripts/generate.py

PIN := $(BIN)/uv pip compile --quiet --python-version 3.11 --universal --no-header --no-annotate pyproject.toml
pin: install
	$(PIN) --output-file requirements.txt
	$(PIN) --group dev --constraints requirements.txt --output-file requirements-dev.txt

demo: install
	@$(BIN)/python -m scripts.demo

demo-down: install
	$(BIN)/loopkeeper local down --dir .demo --purge

demo-gitea: install
	@$(BIN)/python -m scripts.demo.gitea

images:
	REGISTRY="$(REGISTRY)" TAG="$(TAG)" scripts/images.sh build

push:
	REGISTRY="$(REGISTRY)" TAG="$(TAG)" scripts/images.sh push

e2e: install
	$(BIN)/python -m tests.support.programs
	$(BIN)/pytest tests/e2e $(ARGS)

e2e-upgrade: install
	$(BIN)/python -m tests.support.programs
	$(BIN)/pytest tests/upgrade $(ARGS)

bench: install
	$(BIN)/python -m bench $(ARGS)

chaos: install
	$(BIN)/python -m tests.support.programs
	$(BIN)/python -m tests.chaos $(ARGS)

simulate: install
	$(BIN)/python -m tests.simulation $(ARGS)
