PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -n 2 --dist loadfile
# A wheel's MPI would shadow a cluster's own, so it is taken only when there is none.
EXTRAS := dev$(shell command -v mpiexec >/dev/null || command -v srun >/dev/null || echo ,mpich)

.PHONY: install demo test test-thorough test-sanitized lint

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml $(wildcard mpiperf/native/*.[ch] mpiperf/native/marks/*.[ch] mpiperf/native/gpu/*.[ch])
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[$(EXTRAS)]"
	touch $@

demo: install
	$(eval OUT := demo/$(shell date +%Y%m%d-%H%M%S))
	$(BIN)/mpiperf study jobs/demo.toml --oversubscribe -o $(OUT)
	$(BIN)/mpiperf report $(OUT) -o $(OUT)/report.html

test: install
	$(PYTEST) -m "not thorough"

test-thorough: install
	$(PYTEST) -m "thorough and not alone"
	$(BIN)/pytest -m alone

# The tests of the C, with a second build of it. Python and MPI are not built so, and leak by design.
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -g
C_TESTS := $(addprefix tests/,rank/test_marks.py rank/test_model.py rank/test_compiled.py \
    rank/test_device.py profilers/test_cuda.py profilers/test_mpi.py profilers/test_trace.py profilers/test_sites.py \
    profilers/test_bad_addresses.py study/test_switch.py)

test-sanitized: install
	rm -rf build/sanitized && mkdir -p build/sanitized
	cp -r README.md pyproject.toml mpiperf solvers jobs analysis build/sanitized
	CFLAGS="$(SANITIZE)" $(BIN)/pip install --quiet --no-deps --target build/sanitized/site build/sanitized
	PYTHONPATH=$(CURDIR)/build/sanitized/site MPIPERF_CFLAGS="$(SANITIZE)" \
	    ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0 \
	    LD_PRELOAD="$$(cc -print-file-name=libasan.so):$$(cc -print-file-name=libstdc++.so)" \
	    $(PYTEST) -m "not thorough" $(C_TESTS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
