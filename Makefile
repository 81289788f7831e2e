# Every target sets up what it needs in a virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml setup.py $(wildcard ext/*)

SIMULATED := $(addprefix simulated-,netflix ymusic1 ymusic2)
SCALE ?= 0.001

.PHONY: demo test lint simulated $(SIMULATED) bench clean

demo: $(VENV)/.demo
	$(BIN)/ordrec reproduce movielens-small

test: $(VENV)/.dev
	$(BIN)/pytest

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(BIN):$$PATH" cython-lint ext/*.pyx ext/*.pxi
	$(BIN)/lint-imports

# The paper's three experiments from raw files to tables, on small made-up copies
simulated: $(SIMULATED)

$(SIMULATED): simulated-%: $(VENV)/.dev
	$(BIN)/ordrec simulate $* -o out/$@/raw --scale $(SCALE)
	$(BIN)/ordrec reproduce $* --data out/$@/raw --out out/$@ --factors 10,20
	$(BIN)/python tests/check_simulated.py out/$@

# make bench LIBMF=PATH/TO/mf-train
bench: $(VENV)/.demo
	$(BIN)/python benchmarks/speed.py $(LIBMF)

clean:
	rm -rf $(VENV) build dist out *.egg-info ordrec_cli/_kernels/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra: .demo, .dev
$(VENV)/.%: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
