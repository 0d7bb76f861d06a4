# Each target first sets up what it needs, in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# Fewer collections save the control planes of the tests some processor time.
export GOGC ?= 400
# Without cached bytecode, each of the many processes that the tests start would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE
# One worker more than CI has cores, since the tests against a control plane mostly wait.
PYTEST := $(BIN)/python -m pytest --numprocesses 3 --dist loadfile
OLDEST := $(VENV)/oldest
QUICK_TESTS := tests/cel/test_verdicts.py \
	tests/cli/test_convert.py tests/io/test_encoding.py tests/io/test_yaml_dialect.py \
	tests/report/test_terminal.py tests/kernels/test_shipped.py \
	tests/differential/test_agreement.py::test_recorded_case \
	tests/framework/test_extenders.py::test_tls_is_verified_unless_insecure \
	tests/framework/test_extenders.py::test_a_faulty_extender_fails_that_pod_unless_it_is_ignorable \
	tests/whatif/test_executors.py::test_a_cluster_is_pickled_once_for_all_processes \
	tests/whatif/test_executors.py::test_a_cluster_is_pickled_once_for_dask \
	tests/live/api/test_like_kubectl.py \
	tests/live/test_run.py::test_it_binds_its_own_pods_and_counts_the_others

.PHONY: demo test test-bounds test-oldest lint warm warm-bounds warm-oldest

demo: $(VENV)/.installed
	$(BIN)/vsched schedule data/sample.json.gz

test: warm
	$(PYTEST)

# The shipped kernels check no index, so the tests that run them most are repeated with checks compiled in.
test-bounds: warm-bounds
	NUMBA_BOUNDSCHECK=1 $(PYTEST) tests/engine tests/differential/test_agreement.py::test_recorded_case

# A quick part of the tests, on the oldest releases that pyproject.toml allows.
test-oldest: warm-oldest
	$(OLDEST)/bin/python -m pytest --numprocesses 2 --dist loadfile $(QUICK_TESTS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Each of these keeps one core busy, so CI runs them side by side.
warm: $(VENV)/.installed-dev
	$(BIN)/vsched warmup

warm-bounds: $(VENV)/.installed-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/vsched warmup

warm-oldest: $(OLDEST)/.installed
	$(OLDEST)/bin/vsched warmup

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("vsched needs Python 3.11 or later: set PYTHON" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(INSTALL) uv
	$(BIN)/uv pip install --quiet --python $(VENV) --editable '.[dev]'
	@touch $@ $(VENV)/.installed

$(OLDEST)/.installed: $(VENV)/.installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip install --quiet --python $(OLDEST) pytest pytest-xdist
	$(BIN)/uv pip install --quiet --python $(OLDEST) --resolution lowest-direct --editable '.[dask]'
	@touch $@
