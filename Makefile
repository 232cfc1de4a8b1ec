PYTHON ?= python3
BIN := .venv/bin
PROTOC := .tools/protoc/bin/python -m grpc_tools.protoc -Iprotos
SETUP := .venv/.installed
INFERENCE := service/backpropd/api/open_inference

.PHONY: setup demo test lint proto check-proto lock soak bench test-cluster test-interop test-browser \
	test-processors test-kubelet image-test

setup: $(SETUP)

$(SETUP): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c requirements.lock -e '.[dev,cluster]'
	touch $@

demo: $(SETUP)
	$(BIN)/python docs/examples/demo.py

# The engine is compiled first, or each test process would do it.
test: $(SETUP)
	$(BIN)/python -c 'from backpropd.training import warm_up; warm_up()'
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: $(SETUP)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Stubs from this release load on protobuf 5.29 to 7; newer ones do not.
.tools/protoc/bin/python:
	$(PYTHON) -m venv .tools/protoc
	.tools/protoc/bin/pip install -q grpcio-tools==1.71.2

proto: .tools/protoc/bin/python
	$(PROTOC) --python_out=client --pyi_out=client --grpc_python_out=client protos/backprop/v1/*.proto
	$(PROTOC) --python_out=$(INFERENCE) --pyi_out=$(INFERENCE) protos/inference/*.proto

check-proto: proto
	cd protos && buf lint
	@test -z "$$(git status --porcelain -- '*_pb2*')" || { echo 'The stubs are stale: commit what `make proto` wrote.'; exit 1; }

lock:
	uv pip compile -q --universal --python-version 3.11 --all-extras --no-annotate --no-header pyproject.toml -o requirements.lock

KILLS ?= 200
soak: $(SETUP)
	$(BIN)/python -m tests.soak --kills $(KILLS)

test-cluster: $(SETUP)
	$(BIN)/pytest -q --cluster tests/store tests/e2e/test_jobs.py tests/e2e/test_search.py tests/cluster \
		tests/e2e/test_projects.py tests/e2e/test_retrain.py tests/e2e/test_log.py \
		tests/browser/test_deployed.py --ignore tests/cluster/test_image.py

image-test: $(SETUP)
	$(BIN)/pytest -q tests/cluster/test_image.py

# The manifests on a real kubelet, in an emulated machine. Its tests build on each other.
test-kubelet: $(SETUP)
	tests/kubelet/install
	$(BIN)/pytest -q -x tests/kubelet

# The engine's other code paths, whatever this machine has. Each is compiled anew.
test-processors: $(SETUP)
	$(BIN)/pytest -q tests/nn/processors.py

test-interop: $(SETUP)
	$(BIN)/pytest -q tests/interop

test-browser: $(SETUP)
	$(BIN)/pytest -q tests/browser

# The peers are large, so they get an environment of their own. PyTorch is not locked: its build follows the machine.
.tools/bench/.installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .tools/bench
	.tools/bench/bin/pip install -q -c requirements.lock -e '.[dev,cluster,bench]' torch==2.13.0
	touch $@

BENCHES ?= default_jobs interfaces features training engine service serving latency reading scoring log pages queue projects neighbours search_scaling
bench: .tools/bench/.installed
	for name in $(BENCHES); do echo "## $$name"; .tools/bench/bin/python -m tests.bench.$$name || exit; done
