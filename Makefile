# Every target sets up what it needs in .venv. To use an environment of your own: make VENV=path
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-histories test-oldest lint

demo: $(VENV)/.has-test
	$(BIN)/han label --input examples/reviews.jsonl --model sentiment --output out/demo --overwrite
	@$(BIN)/python examples/show_labels.py out/demo

test: $(VENV)/.has-test
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

# `make test` runs only the first few of these.
test-histories: $(VENV)/.has-test
	HISTORIES=300 $(BIN)/pytest -q tests/job/test_histories.py

# With the oldest version that pyproject.toml allows of each dependency. The teacher's libraries
# would need newer ones, so their tests are left out.
test-oldest: | $(BIN)/uv
	$(call test_apart,--resolution lowest-direct,--ignore tests/teachers)

lint: $(VENV)/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Installs the package with uv's arguments $(1) in an environment that is then thrown away, and
# runs pytest there with $(2).
test_apart = apart=$$(mktemp -d) && trap 'rm -rf "$$apart"' EXIT \
	&& $(BIN)/uv venv --quiet --python $(BIN)/python "$$apart" \
	&& $(BIN)/uv pip install --quiet --python "$$apart" --editable . $(1) \
	&& $(BIN)/uv pip install --quiet --python "$$apart" hypothesis pandas polars pytest \
	&& NUMBA_CACHE_DIR="$$apart/numba" "$$apart/bin/pytest" -q $(2)

include $(wildcard make/*.mk)

# uv installs PyTorch in seconds, where pip takes minutes.
$(BIN)/uv:
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

.PRECIOUS: $(VENV)/.has-%
$(VENV)/.has-%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[$*]'
	@touch $@
