# Each target installs what it needs into .venv, at the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# Only what gets imported is compiled, and it must be kept: compiling PyTorch anew would slow every start.
unexport PYTHONDONTWRITEBYTECODE
# One thread a worker: PyTorch's threads spin against each other when workers share the cores.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses auto

.PHONY: demo install test test-slow lint docs

demo: .venv/.local
	$(BIN)/primacy demo

install: .venv/.all

test: .venv/.all
	$(PYTEST) --maxprocesses 4 --dist worksteal

test-slow: .venv/.all
	$(PYTEST) --maxprocesses 2 --dist worksteal -m slow

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "primacy needs Python 3.11 or later: run make with PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.local: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[local]'
	touch $@

.venv/.docs: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[docs]'
	touch $@

.venv/.all: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[all,dev,docs]'
	touch .venv/.local .venv/.docs $@
