# Every target does its own set-up: system packages, the virtual environment and the extension.
#
#   make run      run the main example
#   make test     run the tests (TESTS="tests/test_timers.py -x" selects)
#   make compat   run CPython's asyncio tests, and asyncio libraries, on our loop
#   make sanitize run the tests under sanitizers (TESTS and THREAD_TESTS select)
#   make soak     load both servers for ten minutes, and check that they stay flat (SOAK_SECONDS)
#   make fuzz     fuzz the parsers, 10 minutes each (FUZZ="--seconds 5 http_request" selects)
#   make tidy     run clang-tidy's analyser
#   make matrix   run the tests on every Python and on two libuvs (ROWS="3.14t portable" selects)
#   make wheel    build a source archive and a wheel in dist/, and try each way of installing
#   make lint     check style, types and compiler warnings
#   make format   apply the style, and write the reference and the stubs' docstrings
#   make build    rebuild what changed of the extension
#   make bench    compare with the peers on CPython 3.14 (CASES="http_hello pbkdf2" selects;
#                 PYTHON, NODE and BUN name others)
#   make notebook open the course in JupyterLab (JUPYTER_FLAGS are passed on)
#   make outputs  run the notebooks in place and draw the README's chart, on a quiet machine
#   make clean    remove what was compiled
#
# Another interpreter: make test PYTHON=python3.14 VENV=.venv-3.14

PYTHON_3_14 = .tools/python3.14/bin/python
BENCH_PYTHON := $(or $(PYTHON),$(PYTHON_3_14))
BENCH_VENV := $(or $(VENV),.venv-bench$(if $(PYTHON),-$(shell $(PYTHON) -V | cut -d' ' -f2)))
VENV ?= .venv
PYTHON ?= $(firstword $(wildcard $(VENV)/bin/python) python3)
BIN = $(VENV)/bin
NODE_26 = .tools/node26/bin/node
# Debian 12's is too old for auditwheel.
PATCHELF = .tools/patchelf/bin/patchelf
CONDA_BUN = .tools/bun/bin/bun
# Many tests wait for processes, so three runners suit even two cores.
SIDE_BY_SIDE = --numprocesses 3 --dist worksteal
STUBS = pynodeloop._native pynodeloop.fs._functions
# The stubs leave out what Python code never sees; tests/manual checks that nothing public is.
STUBTEST_FLAGS = --ignore-missing-stub --ignore-disjoint-bases \
	--allowlist tests/manual/stubtest-allowlist.txt
C_FILES = $(shell find csrc benchmarks tests -name node_modules -prune -o -name '*.[ch]' -print)

# A selection of either kind leaves the other out.
ifeq ($(TESTS)$(THREAD_TESTS),)
ADDRESS_TESTS = $(SIDE_BY_SIDE)
THREAD_TESTS = tests/test_threadpool.py tests/workers tests/trace/test_trace_watch.py
else
ADDRESS_TESTS = $(TESTS)
endif

.PHONY: run test soak peers sanitize compat lint format build bench notebook outputs clean node26 system
.PHONY: fuzz tidy matrix wheel

run: build
	$(BIN)/pynodeloop examples/main.py

test: peers
	$(BIN)/python -m pytest $(or $(TESTS),$(SIDE_BY_SIDE))

soak: peers
	SOAK_SECONDS=$(or $(SOAK_SECONDS),600) $(BIN)/python -m pytest -s tests/load/test_load_soak.py

sanitize: peers
	$(if $(ADDRESS_TESTS),$(BIN)/python -m scripts.sanitize address $(ADDRESS_TESTS))
	$(if $(THREAD_TESTS),$(BIN)/python -m scripts.sanitize thread $(THREAD_TESTS))

peers: build
	@$(PYTHON) -m scripts.system test
	@$(PYTHON) -m scripts.environment $(VENV) test
	@$(PYTHON) -m scripts.npm

compat: build
	@$(PYTHON) -m scripts.system compat
	@$(PYTHON) -m scripts.environment $(VENV) compat
	$(BIN)/python -m pytest tests/asyncio_compat

fuzz: system
	@$(PYTHON) -m scripts.system fuzz
	$(PYTHON) -m scripts.fuzz $(FUZZ)

tidy: system
	@$(PYTHON) -m scripts.system tidy
	$(PYTHON) -m scripts.tidy

matrix: system
	$(PYTHON) -m scripts.matrix $(ROWS)

# The wheel is built from the archive, and then given its own copies of libuv and OpenSSL.
wheel: build $(PATCHELF)
	@$(PYTHON) -m scripts.system wheel
	@$(PYTHON) -m scripts.environment $(VENV) wheel
	rm -rf dist
	$(BIN)/python -m build --quiet
	PATH="$(CURDIR)/$(dir $(PATCHELF)):$$PATH" $(BIN)/auditwheel repair --strip --wheel-dir dist dist/*.whl
	rm dist/*-linux_*.whl
	$(BIN)/python -m pytest tests/install

lint: build
	@$(PYTHON) -m scripts.environment $(VENV) lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/stubtest --concise --mypy-config-file pyproject.toml $(STUBTEST_FLAGS) $(STUBS)
	@echo clang-format --dry-run && $(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/python -m scripts.build --check

format: build
	@$(PYTHON) -m scripts.environment $(VENV) lint
	$(BIN)/python -m scripts.reference
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format
	@echo clang-format -i && $(BIN)/clang-format -i $(C_FILES)

build: system
	@$(PYTHON) -m scripts.environment $(VENV)
	@$(BIN)/python -m scripts.build
	@$(BIN)/python -m compileall -q pynodeloop

# The newer loops and Bun do not exist everywhere. The table names a peer that is missing.
bench: $(if $(NODE),,node26) $(filter $(PYTHON_3_14),$(BENCH_PYTHON))
	@$(MAKE) --no-print-directory build PYTHON=$(BENCH_PYTHON) VENV=$(BENCH_VENV)
	@$(BENCH_PYTHON) -m scripts.system bench
	@$(BENCH_PYTHON) -m scripts.environment $(BENCH_VENV) bench
	@$(BENCH_PYTHON) -m scripts.npm
	@for loop in rsloop zuvloop; do $(BENCH_VENV)/bin/pip install -q --disable-pip-version-check \
		--only-binary :all: $$loop || echo "$$loop is left out." >&2; done
	@$(if $(BUN),,$(MAKE) --silent $(CONDA_BUN) || echo "Bun is left out." >&2)
	NODE="$(or $(NODE),$(CURDIR)/$(NODE_26))" BUN="$(or $(BUN),$(CURDIR)/$(CONDA_BUN))" \
		$(BENCH_VENV)/bin/python -m benchmarks $(CASES)

notebook: build
	@$(PYTHON) -m scripts.environment $(VENV) notebook
	$(BIN)/jupyter lab --notebook-dir=. $(JUPYTER_FLAGS) notebooks/1-the-loop.ipynb

outputs: build
	@$(PYTHON) -m scripts.system test
	@$(PYTHON) -m scripts.environment $(VENV) test
	$(BIN)/python -m scripts.notebooks $(NOTEBOOKS)

clean:
	rm -rf build dist *.egg-info pynodeloop/*.so .*_cache .hypothesis
	find benchmarks examples pynodeloop scripts tests -name __pycache__ -prune -exec rm -r {} +

system:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or later is needed. Name one with PYTHON=..." >&2; exit 1; }
	@$(PYTHON) -m scripts.system build

node26: $(NODE_26)

# $(call conda,PACKAGE,VARIABLE) installs the target, for which the variable may name another.
conda = @command -v micromamba >/dev/null || \
	{ echo "$(1) comes through micromamba. Install that, or set $(2)=..." >&2; exit 1; }; \
	micromamba create --yes --quiet --prefix "$(abspath $(@D)/..)" --channel conda-forge $(1)

$(NODE_26):
	$(call conda,nodejs=26,NODE)

$(PYTHON_3_14):
	$(call conda,python=3.14,PYTHON)

$(PATCHELF):
	$(call conda,patchelf,PATCHELF)

$(CONDA_BUN):
	$(call conda,bun,BUN)
