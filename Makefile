# Every target sets up what it needs in .venv. To use an environment of your own: make VENV=path
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-histories lint

demo: $(VENV)/.has-test
	$(BIN)/han label --input examples/reviews.jsonl --model sentiment --output out/demo --overwrite
	@$(BIN)/python examples/show_labels.py out/demo

test: $(VENV)/.has-test
	$(BIN)/pytest -q

# `make test` runs only the first few of these.
test-histories: $(VENV)/.has-test
	HISTORIES=300 $(BIN)/pytest -q tests/job/test_histories.py

lint: $(VENV)/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

include $(wildcard make/*.mk)

# uv installs PyTorch in seconds, where pip takes minutes.
$(BIN)/uv:
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

.PRECIOUS: $(VENV)/.has-%
$(VENV)/.has-%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[$*]'
	@touch $@
