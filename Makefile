BIN := .venv/bin
SOURCE := automation base catalog cli components kube review sandbox stacks
PYTHON ?= python3
MARKS ?= not long

.PHONY: up down test test-fast test-all reference bench bench-paths lint install

up: install ## Start the sandbox and run `pulumi up` on the dev stack
	$(BIN)/metalfleet sandbox up --stack dev

down: install ## Stop the sandbox and delete its files
	$(BIN)/metalfleet sandbox down

test-fast: ## Run the unit tier, which needs no cluster
	$(MAKE) test MARKS="unit and not long"

test-all: ## Also run the tests that are marked long
	$(MAKE) test MARKS=

test: install ## Run the tests; pass options to pytest with ARGS=...
	$(BIN)/metalfleet tools --with clusterctl
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder -m "$(MARKS)" $(ARGS)

reference: install examples/pins.txt ## Edit every key, and write docs/reference.md
	PYTHONPATH=tests $(BIN)/python -m support.keys
	$(BIN)/metalfleet schema --markdown > docs/reference.md

bench: install ## Compare with the peers; for instance ARGS="--hosts 1000 --tools metalfleet helm"
	$(BIN)/python -m benchmarks.fleet $(ARGS)

bench-paths: install ## Time the other commands; for instance ARGS="--cases inventories live-spokes"
	$(BIN)/python -m benchmarks.paths $(ARGS)

# mypy and import-linter find modules by folder, so they get a folder named like the package.
lint: install
	@mkdir -p build/src/metalfleet
	@for folder in $(SOURCE); do ln -sfn ../../../$$folder build/src/metalfleet/$$folder; done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p metalfleet -p benchmarks
	PYTHONPATH=build/src $(BIN)/lint-imports

# Each Pulumi command starts several Pythons, and PYTHONDONTWRITEBYTECODE would have each compile the source.
install: .venv/installed
	@$(BIN)/python -m compileall -q $(SOURCE)

.venv/installed: pyproject.toml uv.lock
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("metalfleet needs Python 3.11 or later; try make PYTHON=python3.11")'
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/python -m pip install --quiet uv; }
	$(BIN)/uv sync --quiet --frozen --inexact --compile-bytecode
	@touch $@

examples/pins.txt: .venv/installed ## What a project from `metalfleet init` installs
	$(BIN)/uv export --quiet --frozen --no-dev --no-hashes --no-emit-project --no-header --no-annotate > $@
