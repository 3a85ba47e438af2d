PYTHON ?= python3
VENV ?= .venv

.PHONY: dexter test floors lint bench reference

dexter: $(VENV)/.base
	$(VENV)/bin/python examples/dexter_baseline.py

# anndata would hold pandas below 3, so its tests run with the floors.
test: $(VENV)/.test
	$(VENV)/bin/python -m pytest -q -n auto --maxprocesses 4 --ignore tests/test_anndata.py

# The tests again, on the oldest version of each library that setup.cfg allows. The slowest, and those of tools, stay out.
floors: $(VENV)-floors/.installed
	$(VENV)-floors/bin/python -m pytest -q -n auto --maxprocesses 4 --ignore tests/test_docs.py --ignore tests/test_scales.py \
		$(TESTS) -k "not dask and not type_checker"

$(VENV)-floors/.installed: setup.cfg
	$(PYTHON) -m venv --clear $(VENV)-floors
	$(VENV)-floors/bin/python -m pip install -q -e ".[excel,matlab,anndata]" pytest pytest-xdist hypothesis openpyxl \
		$$(grep -oE '[a-z-]+>=[0-9.]+' setup.cfg | sed 's/>=/==/')
	touch $@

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

$(VENV)/.base: setup.cfg | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install -q -e .
	touch $@

$(VENV)/.test $(VENV)/.bench: $(VENV)/.%: setup.cfg | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install -q -e ".[$*]"
	touch $@
