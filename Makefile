PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: run smoke test test-slow lint paper bench trust test-cluster test-lowest install

run: $(INSTALLED)
	$(BIN)/fluxid run chi=200 init=c0_06_03

smoke: $(INSTALLED)
	$(BIN)/fluxid run ensemble=smoke

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

test-slow: $(INSTALLED)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

paper: $(INSTALLED)
	$(BIN)/fluxid paper hydra/launcher=joblib

bench: $(INSTALLED)
	$(BIN)/python tests/benchmarks/speed.py

# The table of docs/trust.md. Its peer is GPL and brings SciPy, so it gets its own environment.
trust:
	$(PYTHON) -m venv $(VENV)-peer
	$(VENV)-peer/bin/pip install --quiet --editable '.[peer]'
	$(VENV)-peer/bin/python tests/benchmarks/trust.py

test-lowest:
	tests/with_lowest.sh $(PYTHON) >/dev/null

# Needs root, and Debian's slurmctld, slurmd, slurm-client and munge.
test-cluster: $(INSTALLED)
	tests/with_slurm.sh $(BIN)/pytest -m cluster

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q fluxid_cli
	touch $@
