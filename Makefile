PYTHON ?= python3
BIN := .venv/bin

ROUNDS ?= 3

.PHONY: up test lint bench

up: .venv/installed
	$(BIN)/agentctl up --pairs 3

test: .venv/installed
	$(BIN)/pytest --numprocesses 3

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports --no-cache

# The peers probe outside addresses, so the race runs where there is only loopback.
bench: .venv/installed .peers/installed
	unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' - \
		$(BIN)/python benchmarks/speed/race.py .peers/bin/python $(ROUNDS) $(WORKS)

.peers/installed: benchmarks/speed/requirements.txt constraints.txt
	$(PYTHON) -m venv .peers
	.peers/bin/pip install --quiet --constraint constraints.txt --requirement $<
	.peers/bin/pip install --quiet --no-deps ma-gym==0.0.14 gym==0.23.1 gym-notices
	touch $@

.venv/installed: setup.cfg constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "agentctl needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
