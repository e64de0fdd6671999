PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: setup demo test test-slow test-nightly lint gpu gpu-wheels gpu-test

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,deepspeed]'
	touch $@

demo: setup
	$(BIN)/python examples/demo.py runs/demo

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/unit

test-slow: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/integration

test-nightly: setup
	$(BIN)/pytest tests/nightly

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# For a GPU machine that has torch, Triton, numba and transformers, but perhaps no network: run
# `make gpu-wheels` where there is one, copy the checkout with .gpu-wheels, and run `make gpu` there.
GPU_PYTHON_VERSION ?= 3.12
GPU_ARCHIVE := .gpu-wheels/packages.tar.xz
GPU_PACKAGES := .gpu-wheels/packages
GPU_INSTALL := $(BIN)/pip install --quiet --no-compile --target $(GPU_PACKAGES) --constraint constraints.txt

gpu-wheels: setup
	rm -rf .gpu-wheels
	$(GPU_INSTALL) --python-version $(GPU_PYTHON_VERSION) --only-binary :all: jaxtyping jsonschema pydantic
	$(GPU_INSTALL) --python-version $(GPU_PYTHON_VERSION) --only-binary :all: --no-deps \
		ray nltk defusedxml hjson torch-struct
	$(GPU_INSTALL) --no-deps deepspeed
	cd $(GPU_PACKAGES) && rm -rf ray/jars ray/rllib ray/dashboard/client
	tar --create --file $(GPU_ARCHIVE) --use-compress-program 'xz -T0' --directory .gpu-wheels packages
	rm -rf $(GPU_PACKAGES)

$(GPU_PACKAGES):
	tar --extract --file $(GPU_ARCHIVE) --directory .gpu-wheels

gpu gpu-test: export PYTHONPATH := $(CURDIR):$(CURDIR)/$(GPU_PACKAGES)

gpu-test: $(GPU_PACKAGES)
	$(PYTHON) -c 'import torch; print(torch.cuda.get_device_name())'
	$(PYTHON) -m pytest --numprocesses 4 --dist loadfile tests/gpu \
		tests/unit/data_store/encoders tests/unit/trainer/charts tests/unit/trainer/models tests/unit/trainer/training

gpu: gpu-test
	$(PYTHON) benchmarks/chart.py --device cuda
	$(PYTHON) benchmarks/stacking.py
