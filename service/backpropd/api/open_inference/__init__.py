"""The Open Inference Protocol (KServe V2): what its calls mean, and how gRPC and HTTP frame them.

Tensors become the same cells as any other rows, so every transport gives the same answers and errors.
"""
