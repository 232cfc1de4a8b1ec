"""A model as an ONNX graph with its encoding inside: columns go in, and labels come out.

Encoders and heads write their own parts. The rest follows `nn.features` and `nn.backprop` step by step, and
tests/e2e/test_export.py fails if they drift apart.
"""
