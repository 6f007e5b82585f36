# Each target sets up what it needs in $(VENV), and again when pyproject.toml changes.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
RSPAMD := /var/cache/mailguard-ci/rspamd-3.12

.PHONY: help demo quick test compiled lint docs starter accuracy speed soak fuzz deb deb-test

help:
	@echo 'make demo   see mailguard work (on your own mail: ARGS="--spam PATH --ham PATH")'
	@echo 'make quick  run the tests that are not marked slow'
	@echo 'make test   run all the tests (some of them: ARGS=tests/config)'
	@echo 'make lint   check style, types and import rules'
	@echo 'make docs   write docs/reference/configuration.md from the config schema'
	@echo 'make starter    fit the starter and the blend again (to print their figures: ARGS=--measure)'
	@echo 'make accuracy   print the accuracy tables of docs/reference/figures.md, peers included'
	@echo 'make speed      as root, print the speed tables of docs/reference/figures.md, peers included'
	@echo 'make soak       send 1,000,000 messages through 2,000 faults, as docs/reference/figures.md describes'
	@echo 'make fuzz       fuzz each parser for a minute (some of them: ARGS="html css")'
	@echo 'make deb        build a Debian package in dist/ (with other extras: EXTRAS=postgres,attachments,oidc,semantic)'
	@echo 'make deb-test   as root, try that package in a booted virtual machine'

demo: $(VENV)/.installed
	@$(BIN)/python -m mailguard demo $(ARGS)

quick: compiled
	$(BIN)/python -m pytest -n 2 -m 'not slow' $(ARGS)

test: compiled
	$(BIN)/python -m pytest -n 2 $(ARGS)

# The tests start thousands of processes, and Python may have been told not to save what it compiles.
compiled: $(VENV)/.installed-dev
	@$(BIN)/python -m compileall -q mailguard tests

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed
	$(BIN)/python -m mailguard config reference > $(VENV)/configuration.md
	mv $(VENV)/configuration.md docs/reference/configuration.md

# One thread, so that sums are added in the same order each time.
starter: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m starter $(ARGS)

accuracy: $(VENV)/.installed
	@$(BIN)/python -m benchmarks.accuracy $(ARGS)

# As root: rspamd runs by chroot, and a network of loopback alone keeps every program from asking outside.
speed: $(VENV)/.installed-dev | $(RSPAMD)
	@unshare --net sh -c 'ip link set lo up && exec "$$@"' - $(BIN)/python -m benchmarks.speed $(ARGS)

$(RSPAMD):
	.ci/unpack-trixie $@ rspamd

soak: $(VENV)/.installed-dev
	@$(BIN)/python -m tests.soak --messages 1000000 --faults 2000 $(ARGS)

# atheris is no part of the dev extra, as it has builds for few systems.
fuzz: $(VENV)/.installed-dev
	@$(PIP) --editable '.[fuzz]'
	@$(BIN)/python -m tests.fuzz $(ARGS)

deb:
	packaging/build-deb

deb-test:
	tests/packaging/boot dist/mailguard_*.deb

# pip is the last thing that venv writes, so a half-made one is made again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo 'mailguard needs Python 3.11 or later. Name one like this: make demo PYTHON=python3.12' >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip, venv' 2>/dev/null || { \
		echo '$(PYTHON) cannot make a virtual environment. On Debian or Ubuntu: apt install python3-venv' >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(PIP) --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(PIP) --editable '.[dev]'
	@touch $@ $(VENV)/.installed
