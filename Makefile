PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
SOURCES := pyproject.toml hatch_build.py $(shell find wit components src/haymow_guest \
	src/_haymow_wire src/haymow/authoring -type f -not -name '*.pyc')

.PHONY: demo test quick lint bench fuzz installs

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
	@$(BIN)/python benchmarks/run.py $(ONLY)

fuzz: .venv/.dev
	$(INSTALL) atheris
	cd tests && ../$(BIN)/python -m support.fuzz read_binary -max_total_time=60
	cd tests && ../$(BIN)/python -m support.fuzz read_buffer -max_total_time=60

installs:
	.ci/installs $(or $(PYTHONS),$(PYTHON))

# Installing runs the build hook, which compiles the built-in components that are stale. The demo
# needs only one of them, so here each is left to be built when it is first loaded.
.venv/.built: $(SOURCES)
	@echo "Installing haymow into .venv. The first time, building its component takes half a minute." >&2
	@test -d .venv || $(PYTHON) -m venv .venv
	@HAYMOW_DEFER_BUILDS=1 $(INSTALL) -e .
	@touch $@

.venv/.dev: $(SOURCES) | .venv/.built
	$(INSTALL) -e ".[dev]"
	@touch $@
