PORT ?= 8000
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' 2>/dev/null && echo $$name && break; done)

BIN := .venv/bin
# Python compiles a module when it is first used, and most never are.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: install demo test-quick test test-slow lint

install: .venv/installed

demo: .venv/installed
	@exec $(BIN)/memoryhub demo --port $(PORT)

test-quick: .venv/installed-dev
	$(PYTEST) $(ARGS)

test: .venv/installed-dev
	@$(BIN)/python -m tests.support.browser
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: .venv/installed-dev
	$(BIN)/pytest -m slow --capture=no $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(if $(PYTHON),,$(error MemoryHub needs Python 3.11 to 3.14. Install it, or name it with PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing MemoryHub into .venv"
	@$(INSTALL) .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing MemoryHub and its development tools into .venv"
	@$(INSTALL) '.[dev]'
	@touch .venv/installed $@
