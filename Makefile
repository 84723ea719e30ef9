# Each target works alone in a fresh clone. It needs Python 3.11 or newer, with venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run run-firmware test test-quick test-windows lint generate bench

run: .venv/has-run
	$(BIN)/lexci-master pendulum

# It also needs the Arm compiler and QEMU, and names their packages if they are missing.
run-firmware:
	@$(PYTHON) minion_stubs/firmware/emulate.py --check
	@$(MAKE) --no-print-directory .venv/has-serial
	$(BIN)/python minion_stubs/firmware/emulate.py $(BIN)/lexci-master firmware

# Many tests wait for a timeout or a period, so three processes keep two cores busier than two.
test: .venv/has-dev
	$(BIN)/pytest --numprocesses 3 --dist worksteal

# The quick tests need no installation, browser, emulator or cluster, and few processes.
SLOW := system docs/test_examples.py fleet firmware report ui offline/test_ope.py targets/test_fmu.py \
  export/test_policy_kinds.py export/test_requests.py learn/test_fused.py master/test_resume.py \
  master/test_gate.py master/test_scoring.py config/test_defaults.py cli/test_view.py \
  learn/test_ppo.py learn/test_ppo_memory.py storage/test_damaged_sectors.py targets/test_can.py \
  targets/test_plant_kinds.py targets/test_signal_faults.py targets/test_opcua.py models/test_identify.py

test-quick: .venv/has-dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(addprefix --ignore tests/,$(SLOW))

# The minion and the light commands under Wine; docs/windows.md says what that needs and shows.
ON_WINDOWS := tests/windows/test_console.py tests/fleet/test_local.py tests/minion tests/data/postprocess \
  tests/core --ignore tests/core/test_networks.py tests/config --ignore tests/config/test_reference.py \
  tests/storage tests/wire tests/offline/test_csv.py \
  $(addprefix tests/targets/test_,can.py describing.py opening.py) \
  $(addprefix tests/system/test_,bench_commands.py minion_link.py safety.py spool.py)

test-windows: .venv/has-dev
	tools/wine.sh -m pytest $(ON_WINDOWS)
	$(BIN)/pytest tests/windows/test_linux_master.py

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
