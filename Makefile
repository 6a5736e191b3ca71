# `.python-version` names the Python to develop on. Where that one is missing, `python3` will do.
PREFERRED := python$(shell cat .python-version)
ifndef PYTHON
PYTHON := $(shell $(PREFERRED) -c '' 2>/dev/null && echo $(PREFERRED) || echo python3)
KEEP := --keep
endif
BIN := .venv/bin

ROUNDS ?= 3

.PHONY: install up test lint bench gif

install:
	@$(PYTHON) install.py $(KEEP)

up: install
	$(BIN)/agentctl up --pairs 3

test: install
	$(BIN)/pytest --numprocesses 3 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports --no-cache

# The picture in the README.
gif: install
	out=$$(mktemp -d) && $(BIN)/agentctl up junction --seed 2 --seconds 170 --out $$out \
		&& $(BIN)/agentctl watch $$out --games 2 --fps 3 --gif docs/junction.gif && rm -r $$out

# The peers probe outside addresses, so the race runs where there is only loopback.
bench: install .peers/installed .peers-benchmarl/installed .peers-epymarl/installed
	unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' - \
		$(BIN)/python benchmarks/speed/race.py $(ROUNDS) $(WORKS)

# Ray has no build for Python 3.15. SPADE supports 3.14, but its `<=3.14` shuts out 3.14.1 and later.
# ma-gym stops at 3.11 on paper only.
.peers/installed: benchmarks/speed/requirements.txt .python-version
	$(PREFERRED) -m venv --clear .peers
	.peers/bin/pip install --ignore-requires-python --requirement $<
	.peers/bin/pip install --ignore-requires-python --no-deps ma-gym==0.0.14 gym==0.23.1 gym-notices
	touch $@

# These two also see our own libraries, so that they have the same torch and the very same games.
# BenchMARL's `av` does not build on Python 3.14, and only its videos need it.
.peers-%/installed: benchmarks/speed/requirements-%.txt .python-version | install
	$(BIN)/python -m venv --clear $(@D)
	$(BIN)/python -c 'import site; print(*site.getsitepackages())' \
		> $$(echo $(@D)/lib/*/site-packages)/ours.pth
	$(@D)/bin/pip install --requirement $<
	$(if $(filter benchmarl,$*),$(@D)/bin/pip install --no-deps benchmarl==1.5.2)
	touch $@
