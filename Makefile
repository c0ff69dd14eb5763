PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test docs

demo: .venv/installed
	$(BIN)/fourierop lab void --out out/void --overwrite

# Two workers of one thread each: the tests' tensors are too small to share between threads.
test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/mkdocs build --strict --quiet
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

docs: .venv/installed
	$(BIN)/mkdocs serve

.venv/installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements-dev.txt -e .
	touch $@
