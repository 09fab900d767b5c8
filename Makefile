PYTHON ?= $(firstword $(wildcard .venv/bin/python) python3)
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt
FETCH := $(BIN)/netarena setup || echo "Going on without the Kubernetes programs; 'make setup' tries again."
WORKERS ?= 2
TRAINERS ?= inspect verifiers verl skyrl

RUN_PACKAGES := bind9-dnsutils conntrack curl dnsmasq-base frr iproute2 iptables iputils-ping jq libfaketime libseccomp2 mawk net-tools netcat-openbsd nftables procps tcpdump traceroute
TEST_PACKAGES := git util-linux
# Debian's Pythons can make no venv without one more package.
VENV_PACKAGE = $(shell $(PYTHON) -c 'import ensurepip' 2>/dev/null || $(PYTHON) -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])' 2>/dev/null)
BENCH_PACKAGES := bridge-utils bubblewrap linux-perf mininet

export HF_HUB_DISABLE_TELEMETRY := 1
# pip compiles nothing, since little of what it installs is ever imported. Python keeps the bytecode of what is.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo setup test lint soak bench integrations packages development test-packages test-tools

demo: packages .venv/installed
	@$(FETCH)
	$(BIN)/netarena play routing --seed 17 --level 1 --agent oracle

setup: packages .venv/installed
	$(BIN)/netarena setup

test: lint
	$(BIN)/pytest -q -n $(WORKERS) --dist loadfile --no-loadscope-reorder -rfEs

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
	@scripts/check-python $(PYTHON)
	@scripts/apt-install $(RUN_PACKAGES) $(VENV_PACKAGE)

# apt and pip work side by side. Only one apt can run at a time, so `packages` comes first.
development: packages
	@$(MAKE) --no-print-directory --jobs=2 test-packages test-tools

test-packages:
	@scripts/apt-install $(TEST_PACKAGES)
	@scripts/apt-install chromium || echo "Going on without Chromium, whose tests are skipped."

test-tools: .venv/installed-dev
	@$(FETCH)

.venv/installed: pyproject.toml constraints.txt | packages
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	@touch $@

# Without PyTorch the target is not made, so the next run tries again.
.venv/installed-dev: .venv/installed
	if scripts/install-torch $(PIP); then $(PIP) --editable '.[dev]' && touch $@; else $(PIP) --editable '.[test]'; fi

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
