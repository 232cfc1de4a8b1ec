"""The Open Inference Protocol (KServe V2), apart from how gRPC and HTTP frame it.

Tensors become the same cells as any other rows, so every face gives the same answers and the same errors.
"""
