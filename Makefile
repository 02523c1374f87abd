# Each target first sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PACKAGES := mdp models inference agents data priors beliefs environments experiments diagnostics api
SOURCES := $(shell find $(PACKAGES) -type f -not -path '*/__pycache__/*' | sort)
# The install links each source file, so it is made again when the list of files changes.
STAMP := $(shell echo $(SOURCES) | cksum | cut -d' ' -f1)

.PHONY: demo test test-slow notebooks docs lint

demo: $(VENV)/$(STAMP).user
	$(BIN)/induct simulate nchain --policy uniform --steps 2000 --out out/log.csv
	$(BIN)/induct evaluate out/log.csv --discount 0.99 --out out/value.nc --plot out/value.png --report out/report.html

test: $(VENV)/$(STAMP).dev
	$(BIN)/pytest -q -n 2 --dist loadfile

test-slow: $(VENV)/$(STAMP).dev
	$(BIN)/pytest -q -n 2 -m slow

notebooks: $(VENV)/$(STAMP).notebooks
	$(BIN)/jupyter lab notebooks

docs: $(VENV)/$(STAMP).docs
	PATH="$(abspath $(BIN)):$$PATH" mkdocs build --strict

lint: $(VENV)/$(STAMP).dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/$(STAMP).%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.$(if $(filter user,$*),,[$*])' --config-settings editable_mode=strict
	touch $@
