"""The faces that programs call. Each decodes, calls the core, and encodes.

`grpc` and `http` are the two listeners, with our own methods and routes. `open_inference` adds to both.
"""
