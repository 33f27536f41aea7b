PYTHON ?= python3
BIN := .venv/bin
# Where these variables are set, they hold NumPy to a slower kernel.
UNSLOWED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
READY := .venv/.ready

.PHONY: test demo docs sweep lowest-check lint bench bench-tiny bench-compare bench-compare-trial peers wheel-check

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable ".[all]" --group dev
	touch $@

test: $(READY)
	$(BIN)/pytest -q -n auto

demo: $(READY)
	$(BIN)/python examples/demo.py build/demo.png

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=. $(BIN)/lint-imports

peers: $(READY)
	$(BIN)/python -m pip install --quiet --group peers

# `make bench ONLY=<pytest -k expression>` times some cases and leaves the docs alone.
bench: $(READY)
	mkdir -p build
	$(UNSLOWED) $(BIN)/pytest bench -q -k "$(ONLY)" \
		--benchmark-quiet --benchmark-json build/bench.json
	$(BIN)/python -m bench.report build/bench.json $(if $(ONLY),,docs/performance.md)

bench-tiny: $(READY)
	$(BIN)/pytest bench -q --tiny --benchmark-disable -n auto

# The second run holds Numba, NumPy and OpenBLAS to AVX2, on a CPU that has more.
sweep: $(READY)
	mkdir -p build
	$(UNSLOWED) $(BIN)/python -m bench.sweep build/sweep.json
	NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx,+avx2,+fma,+bmi,+bmi2 OPENBLAS_CORETYPE=Haswell \
		NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR" \
		$(BIN)/python -m bench.sweep build/sweep-avx2.json "" "^plain|^37 columns|float32|Fortran"
	$(BIN)/python -m bench.sweep.report docs/sweep.md build/sweep.json build/sweep-avx2.json

docs: $(READY)
	$(BIN)/python tools/api_reference.py docs/api.md
	$(BIN)/python examples/gallery.py docs/gallery.png

# docs/gate.md explains the options.
bench-compare: $(READY)
	$(UNSLOWED) $(BIN)/python -m bench.compare \
		$(if $(BASE),--base "$(BASE)") $(if $(BASE_PYTHON),--base-python "$(BASE_PYTHON)") \
		$(if $(NEW_PYTHON),--new-python "$(NEW_PYTHON)") $(if $(FILE),--file "$(FILE)") \
		$(if $(ONLY),--only "$(ONLY)") $(if $(FULL),--full) $(OPTIONS)

bench-compare-trial: $(READY)
	$(BIN)/python -m bench.compare.trial $(OPTIONS)

wheel-check: $(READY)
	bash .ci/check-wheel $(BIN)/python

lowest-check:
	bash .ci/check-lowest $(PYTHON)
