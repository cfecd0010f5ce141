# Needs only Python 3.11 or later. Every target sets up what it needs in .venv.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
PARALLEL := --numprocesses auto --maxprocesses 4 --dist worksteal
QUICK := -m "not system and not long and not cluster"
# Tests start hundreds of processes, each of which would otherwise compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-system test-long test-lowest test-cluster soak fuzz faults scale lint bench pin

run: $(VENV)/.product
	$(BIN)/meshbandit run $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest $(PARALLEL) $(QUICK) $(ARGS)

test-system: $(VENV)/.dev
	$(BIN)/pytest -m system $(ARGS)

# Tests that take several minutes each, and so are not part of .ci/run.
test-long: $(VENV)/.dev
	$(BIN)/pytest -m long $(ARGS)

# The tests of `make test`, with every library at the lowest version that pyproject.toml allows.
test-lowest: $(VENV)/.dev
	$(PYTHON) -m venv --clear --without-pip $(VENV)-lowest
	sed -nE 's/.*"([a-z0-9-]+)>=([0-9.]+)".*/\1==\2/p' pyproject.toml > $(VENV)-lowest/lowest.txt
	$(BIN)/uv pip install --quiet --python $(VENV)-lowest --constraint $(VENV)-lowest/lowest.txt --editable ".[dev]"
	$(VENV)-lowest/bin/pytest $(PARALLEL) $(QUICK) $(ARGS)

# Applies deploy/kubernetes to a cluster that it makes and removes. Needs root and micromamba.
test-cluster: $(VENV)/.dev $(VENV)/kubernetes
	$(BIN)/pytest -m cluster $(ARGS)

$(VENV)/kubernetes: | $(BIN)/python
	micromamba create --yes --quiet --prefix $(abspath $@) --override-channels --channel conda-forge \
		kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd cni-plugins coredns

# A live mesh under traffic for 20 minutes, with 200 kills, partitions and changes. Needs root.
soak: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python -m soak $(ARGS)

# A quarter of an hour for each of five targets. ARGS='files --seconds 60' runs one for a minute.
fuzz: $(VENV)/.fuzz
	PYTHONPATH=tests $(BIN)/python -m fuzz $(ARGS)

# Seeded schedules of faults and changes, on all cores. ARGS is their number.
faults: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python -m faults $(ARGS)

# What one agent costs in a mesh of 1,024 sites, in the same simulator.
scale: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python -m faults.scale $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

# Rewrites constraints.txt with the newest versions that work together.
# A library may get several lines, since its last release for one Python has no wheel for a later.
pin: $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	echo hatchling | $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras \
		--upgrade --no-header --no-annotate --output-file constraints.txt pyproject.toml -

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "meshbandit needs Python 3.11 or later")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[$*]"
	touch $@
