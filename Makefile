PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt
WORKERS ?= 2
TRAINERS ?= inspect verifiers verl skyrl

RUN_PACKAGES := bind9-dnsutils conntrack curl dnsmasq-base frr iproute2 iptables iputils-ping jq libfaketime libseccomp2 mawk net-tools netcat-openbsd nftables procps tcpdump traceroute
TEST_PACKAGES := chromium git util-linux
BENCH_PACKAGES := bridge-utils bubblewrap mininet

export HF_HUB_DISABLE_TELEMETRY := 1
# pip compiles nothing, since little of what it installs is ever imported. Python keeps the bytecode of what is.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo setup test lint soak bench integrations packages development test-packages test-tools

demo: packages .venv/installed
	@$(BIN)/netarena setup || echo "Going on without the Kubernetes programs; 'make setup' tries again."
	$(BIN)/netarena play routing --seed 17 --level 1 --agent oracle

setup: packages .venv/installed
	$(BIN)/netarena setup

test: lint
	$(BIN)/pytest -q -n $(WORKERS) --dist loadfile --no-loadscope-reorder

lint: development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

soak: development
	$(BIN)/pytest -q -n $(WORKERS) -m soak -rP

bench: development
	@scripts/apt-install $(BENCH_PACKAGES)
	@for script in benchmarks/*.py; do echo "== $$script"; $(BIN)/python $$script || exit; done

integrations: $(TRAINERS:%=.venvs/%/installed) .venvs/server/installed
	@for name in $(TRAINERS); do echo "== $$name"; .venvs/$$name/bin/python -m tests.integrations.run $$name || exit; done

packages:
	@scripts/apt-install $(RUN_PACKAGES) $(if $(shell $(PYTHON) -c 'import ensurepip' 2>/dev/null && echo yes),,python3-venv)

# apt and pip work side by side. Only one apt can run at a time, so `packages` comes first.
development: packages
	@$(MAKE) --no-print-directory --jobs=2 test-packages test-tools

test-packages:
	@scripts/apt-install $(TEST_PACKAGES)

test-tools: .venv/installed-dev
	$(BIN)/netarena setup

.venv/installed: pyproject.toml constraints.txt | packages
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' || \
		{ echo "Python 3.11 to 3.13 is needed. Name one: make PYTHON=python3.12 $(MAKECMDGOALS)"; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[dev]'
	@touch $@

# The trainers' pins clash, so each has a venv of its own, with only our core beside it.
.venvs/%/installed: tests/integrations/requirements/%.txt pyproject.toml constraints.txt | packages
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile --constraint constraints.txt --requirement $< --editable .
	@rm -rf $(@D)/lib/python*/site-packages/tests  # verl installs its own, which would hide ours.
	@touch $@

# Runs COMMAND on a copy of the checkout in a Debian 13 tree. The script explains TREE and MIRROR.
.PHONY: debian-13
debian-13: export COMMAND ?= make demo test
debian-13:
	@scripts/debian-tree "$$COMMAND"
