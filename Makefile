PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint pytest docs

# Only the modules that are used get compiled, once, which makes the install far quicker.
unexport PYTHONDONTWRITEBYTECODE

demo: .venv/installed
	$(BIN)/fourierop lab void --out out/void --overwrite

test: .venv/installed
	$(MAKE) --no-print-directory -j 2 lint pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/mkdocs build --strict --quiet

# Two workers of one thread each: the tests' tensors are too small to share between threads.
pytest: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

docs: .venv/installed
	$(BIN)/mkdocs serve

.venv/installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile -r requirements-dev.txt -e .
	touch $@
