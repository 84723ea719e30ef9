# Each target works alone in a fresh clone. It needs Python 3.11 or newer, with venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run run-firmware test lint generate bench

run: .venv/has-run
	$(BIN)/lexci-master pendulum

# It also needs the Arm compiler and QEMU, and names their packages if they are missing.
run-firmware:
	@$(PYTHON) minion_stubs/firmware/emulate.py --check
	@$(MAKE) --no-print-directory .venv/has-serial
	$(BIN)/python minion_stubs/firmware/emulate.py $(BIN)/lexci-master firmware

test: .venv/has-dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/generate.py --check

generate: .venv/has-dev
	$(BIN)/python tools/generate.py

bench: .venv/has-bench
	$(BIN)/python -m benchmarks

# pip comes last, so a venv that failed half-way, as without Debian's python3-venv, is made again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	  { echo "$(PYTHON) is not Python 3.11 or newer; name one, as in: make run PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/has-run: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv; the first time, this takes a few minutes."
	$(INSTALL) --editable .
	touch $@

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv; the first time, this takes a few minutes."
	$(INSTALL) --editable '.[$*]'
	touch $@ .venv/has-run
