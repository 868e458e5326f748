PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
PYTEST_OPTIONS ?= -n 2 --dist loadfile
SCRATCH := build/environments

.PHONY: demo test lint floors wheel gpu

demo: .venv/installed-base
	$(BIN)/msrl demo

test: .venv/installed-test
	$(ONE_THREAD) $(BIN)/pytest $(PYTEST_OPTIONS)

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The tests, with the oldest version of each dependency that pyproject.toml allows.
floors: .venv/installed-release
	$(BIN)/uv venv --quiet --clear --python $(PYTHON) $(SCRATCH)/floors
	$(BIN)/uv pip install --quiet --python $(SCRATCH)/floors --resolution lowest-direct --editable ".[test]"
	$(ONE_THREAD) $(SCRATCH)/floors/bin/pytest $(PYTEST_OPTIONS)

# A wheel, installed by pip and by uv, each of which then runs the demo outside this folder.
wheel: .venv/installed-release
	rm -rf build/lib dist
	$(BIN)/uv build --quiet --wheel
	$(PYTHON) -m venv --clear $(SCRATCH)/pip
	$(SCRATCH)/pip/bin/pip install --quiet dist/*.whl
	cd $(SCRATCH)/pip && bin/msrl demo
	$(BIN)/uv venv --quiet --clear --python $(PYTHON) $(SCRATCH)/uv
	$(BIN)/uv pip install --quiet --python $(SCRATCH)/uv dist/*.whl
	cd $(SCRATCH)/uv && bin/msrl demo

# Uses the Python on PATH, which must already hold CUDA builds of JAX and PyTorch.
gpu:
	KERAS_BACKEND=jax XLA_PYTHON_CLIENT_PREALLOCATE=false python3 -m pytest tests/backends/test_gpu.py
	KERAS_BACKEND=jax XLA_PYTHON_CLIENT_PREALLOCATE=false python3 -m benchmarks.speed accelerator

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter base,$*),,[$*])"
	touch $@
