PYTHON ?= python3
BIN := .venv/bin
MCP_REFERENCE := tests/support/mcp_reference
QUICK_TESTS := tests/unit $(foreach name,approvals conversation notifications tasks,tests/integration/scenarios/test_$(name).py)
# Without cached bytecode, every test worker and subprocess compiles the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-quick lint chaos bench lock

run: .venv/installed
	@$(BIN)/sidethread run --or-playground

test: .venv/installed-dev $(MCP_REFERENCE)/node_modules
	@$(BIN)/python -m compileall -q agents bot sidethread
	$(BIN)/pytest -n auto --dist loadgroup --no-loadscope-reorder $(ARGS)

test-quick: .venv/installed-dev
	$(BIN)/pytest -n 3 -m "not slow" -k "not scaled" $(QUICK_TESTS) $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: .venv/installed-dev
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

lock: $(BIN)/uv
	$(BIN)/uv pip compile -q --universal --python-version 3.14 --no-header --no-annotate \
		--extra dev pyproject.toml -o requirements-dev.txt
	$(BIN)/uv pip compile -q --universal --python-version 3.14 --no-header --no-annotate \
		-c requirements-dev.txt pyproject.toml -o requirements.txt
	echo "-e ." >> requirements.txt

$(MCP_REFERENCE)/node_modules: $(MCP_REFERENCE)/package-lock.json
	cd $(MCP_REFERENCE) && npm ci --ignore-scripts --no-audit --no-fund
	@touch $@

# uv installs in seconds what takes pip minutes.
$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --disable-pip-version-check uv

.venv/installed: requirements.txt pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install -q --compile-bytecode -p .venv -r requirements.txt
	@touch $@

.venv/installed-dev: requirements-dev.txt .venv/installed
	$(BIN)/uv pip install -q --compile-bytecode -p .venv -r requirements-dev.txt
	@touch $@
