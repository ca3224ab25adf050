PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
TYPES := $(shell find streamenc -name '*.pxd')
CORE := pyproject.toml setup.py $(TYPES) $(TYPES:.pxd=.py)

.PHONY: demo kafka-demo test lint docs bench clean

demo: $(VENV)/demo.installed
	$(BIN)/python examples/flights.py

kafka-demo: $(VENV)/demo,kafka.installed
	rm -rf build/kafka-demo
	scripts/kafka-broker run sh -c '$(BIN)/python examples/kafka_producer.py && \
		$(BIN)/python examples/kafka_consumer.py build/kafka-demo --stop-at-end'

test: $(VENV)/test.installed
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal

lint: $(VENV)/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/docs.installed
	$(BIN)/python -m sphinx --quiet --fresh-env --fail-on-warning docs build/docs

# DATA is an optional directory of further real data sets: see docs/benchmarks.md.
bench: $(VENV)/test.installed
	$(BIN)/python benchmarks/run.py $(DATA)

clean:
	rm -rf $(VENV) build *.egg-info
	find streamenc -name '*.so' -delete

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installing compiles the core, so it is repeated whenever the core changes.
$(VENV)/core.installed: $(CORE) | $(BIN)/python
	$(PIP_INSTALL) --editable .
	touch $@

# An extra only adds dependencies, so it needs no build.
$(VENV)/%.installed: pyproject.toml $(VENV)/core.installed
	STREAMENC_PURE=1 $(PIP_INSTALL) --only-deps ".[$*]"
	touch $@
