PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test docs bench

demo: .venv/has-base
	$(BIN)/mdpgrad optimize gym:Taxi-v4 --discount 1 --method natural-pg --iterations 20 --plot taxi.png

test: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/mkdocs build --strict --quiet
	$(BIN)/pytest -q -n 2

docs: .venv/has-dev
	$(BIN)/mkdocs build --strict

bench: .venv/has-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter base,$*),,[$*])"
	touch $@
