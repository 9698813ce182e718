# Every target sets up what it needs in $(VENV). To choose the interpreter: make test PYTHON=python3.12

VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
SUITABLE := import ensurepip, sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11 python3.14 python; do \
	$$name -c '$(SUITABLE)' 2>/dev/null && echo $$name && break; done)

.PHONY: demo test test-lowest lint docs bench sweep bytecode calibrate

demo: $(VENV)/.package
	$(BIN)/linkfit example vadeaths
	$(BIN)/linkfit example cbpp
	$(BIN)/linkfit example wells

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal $(ARGS)

# The tests, with the oldest release of each dependency that pyproject.toml allows.
test-lowest:
	@mkdir -p $(VENV)/lowest
	grep -oE '"[a-z0-9-]+(\[[a-z,]+\])?>=[a-z0-9.]+"' pyproject.toml | tr -d '"' | sed -E 's/(\[.*\])?>=/==/' \
		> $(VENV)/lowest/constraints.txt
	@# pandas 2.2 cannot read the time zones of a later dateutil.
	echo 'python-dateutil<3' >> $(VENV)/lowest/constraints.txt
	$(MAKE) test VENV=$(VENV)/lowest CONSTRAINTS='--constraint $(VENV)/lowest/constraints.txt'

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a searchable site, which git ignores: open site/index.html.
docs: $(VENV)/.docs
	@mkdir -p site && echo '*' > site/.gitignore
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs site

bench: bytecode
	$(BIN)/python -m benchmarks $(ARGS)

sweep: bytecode
	$(BIN)/python -m benchmarks.sweep $(ARGS)

# pip leaves an editable package uncompiled, and under PYTHONDONTWRITEBYTECODE every timed process would compile it.
bytecode: $(VENV)/.bench
	$(BIN)/python -m compileall -q src

calibrate: $(VENV)/.dev
	$(BIN)/python -m calibration $(ARGS)

$(VENV)/.created:
	$(if $(PYTHON),,$(error linkfit needs Python 3.11 or later, with its venv module. Name one with PYTHON=))
	$(PYTHON) -m venv $(VENV)
	@# Dependency groups came with pip 25.1.
	$(PIP) 'pip>=25.1'
	@touch $@

$(VENV)/.package: pyproject.toml $(VENV)/.created
	$(PIP) --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml $(VENV)/.created
	$(PIP) --editable '.[arviz,dask,pgn,sklearn,spss]' --group dev $(CONSTRAINTS)
	@touch $@

$(VENV)/.docs: $(VENV)/.package
	$(PIP) --group docs
	@touch $@

$(VENV)/.bench: $(VENV)/.dev
	$(PIP) --group bench
	@touch $@
