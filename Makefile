PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: setup demo test lint lock gpu-check

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/synprobe run --model distilgpt2

# One thread a worker: more threads than cores is many times slower.
test: setup
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 \
		--dist loadfile --no-loadscope-reorder

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The torch that a cluster offers may not be the locked one: `make gpu-check RUN=python` uses the
# current environment. Without a GPU: make gpu-check OPTIONS="--device cpu --quick"
RUN ?= $(BIN)/python
gpu-check: $(if $(filter file,$(origin RUN)),setup)
	$(RUN) -m benchmarks.gpu_check $(OPTIONS)

# Local build tags such as +cpu are cut, so that the pins also fit CUDA and macOS builds.
lock:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+.*//' > requirements.lock
