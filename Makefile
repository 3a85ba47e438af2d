PYTHON ?= python3
VENV ?= .venv

.PHONY: dexter test lint bench reference

dexter: $(VENV)/.base
	$(VENV)/bin/python examples/dexter_baseline.py

# One BLAS thread each, or the workers' threads spin against one another.
test: $(VENV)/.test
	OMP_NUM_THREADS=1 $(VENV)/bin/python -m pytest -q -n auto --maxprocesses 4

lint: $(VENV)/.test
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

bench: $(VENV)/.bench
	$(VENV)/bin/python benchmarks/run.py $(GROUPS)

reference: $(VENV)/.base
	$(VENV)/bin/python docs/make_reference.py

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install -q -e .
	touch $@

$(VENV)/.test $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install -q -e ".[$*]"
	touch $@
