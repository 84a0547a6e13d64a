PYTHON ?= python3
CHROMIUM ?= chromium
BIN := .venv/bin
# Python compiles what it imports, which is a small part of what the tests' frameworks install.
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
SOURCES := pyproject.toml hatch_build.py $(shell find wit components src/haymow_guest \
	src/_haymow_wire src/haymow/authoring -type f -not -name '*.pyc')

.PHONY: demo test quick lint bench crash fuzz mutants clients installs picture

demo: .venv/.built
	@$(BIN)/python examples/demo.py

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile

quick: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peer in bench_compare.py pins an older pydantic-ai than haymow takes, and runs on either.
bench: .venv/.dev
	@$(INSTALL) --no-deps pydantic-ai-harness==0.81.0
	@$(INSTALL) rstr detect-secrets
	@$(BIN)/python benchmarks/run.py $(ONLY)

crash: .venv/.dev
	cd tests && ../$(BIN)/python -m support.crash $(or $(KILLS),1000) $(STORE)

fuzz: .venv/.dev
	$(INSTALL) atheris
	cd tests && for reader in $(or $(ONLY),binary buffer description hints marks questions stream_events transcript); do \
		../$(BIN)/python -m support.fuzz read_$$reader -max_total_time=60 || exit; \
	done

mutants: .venv/.dev
	@$(INSTALL) mutmut==3.10.0
	cd tests && nice ../$(BIN)/python -m support.mutation $(ONLY)

# These frameworks are large and pin their own dependencies, so they get a venv of their own.
clients:
	@test -d .venv/clients || $(PYTHON) -m venv .venv/clients
	HAYMOW_DEFER_BUILDS=1 .venv/clients/bin/python -m pip install --quiet -e ".[serve,test]" \
		hypothesis anthropic google-adk 'strands-agents[openai]' agent-framework-openai litellm
	npm install --silent --no-audit --no-fund --prefix .venv/clients openai
	.venv/clients/bin/pytest tests/wrap/frameworks.py

installs:
	.ci/installs $(or $(PYTHONS),$(PYTHON))

# The README's picture is the report of `haymow compare`, with only its table and one chart showing.
picture: .venv/.dev
	$(BIN)/haymow compare examples/haymaking.jsonl --policy 'window EVICT_TO=8000' --policy compact \
		--env MAX_TOKENS=8000 --html .venv/report.html
	echo '<style>h1, h2, .beside, .controls, #request, .shapelayer { display: none }</style>' \
		>> .venv/report.html
	$(CHROMIUM) --headless --hide-scrollbars --window-size=900,710 --force-device-scale-factor=1.5 \
		--virtual-time-budget=10000 --screenshot=docs/compare.png .venv/report.html

# Installing runs the build hook, which compiles the built-in components that are stale. The demo
# needs only one of them, so here each is left to be built when it is first loaded.
.venv/.built: $(SOURCES)
	@echo "Installing haymow into .venv. The first time, building its component takes half a minute." >&2
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@HAYMOW_DEFER_BUILDS=1 $(INSTALL) -e .
	@touch $@

.venv/.dev: $(SOURCES) | .venv/.built
	$(INSTALL) -e ".[dev]"
	@touch $@
