PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint gpu

demo: .venv/installed-base
	$(BIN)/msrl demo

test: .venv/installed-test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Uses the Python on PATH, which must already hold CUDA builds of JAX and PyTorch.
gpu:
	KERAS_BACKEND=jax XLA_PYTHON_CLIENT_PREALLOCATE=false $(PYTHON) -m pytest tests/backends/test_gpu.py
	KERAS_BACKEND=jax XLA_PYTHON_CLIENT_PREALLOCATE=false $(PYTHON) -m benchmarks.speed accelerator

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter base,$*),,[$*])"
	touch $@
