PYTHON ?= python3
BIN := .venv/bin
PROTOC := .tools/protoc/bin/python -m grpc_tools.protoc -Iprotos

.PHONY: proto

# Stubs from this release load on protobuf 5.29 to 7; newer ones do not.
.tools/protoc/bin/python:
	$(PYTHON) -m venv .tools/protoc
	.tools/protoc/bin/pip install -q grpcio-tools==1.71.2

proto: .tools/protoc/bin/python
	$(PROTOC) --python_out=client --pyi_out=client --grpc_python_out=client protos/backprop/v1/*.proto
