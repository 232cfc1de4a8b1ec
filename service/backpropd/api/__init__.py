"""The transports that programs call. Each passes a `Gate`, decodes, calls the core, and encodes.

`grpc` and `http` are the two listeners, with our own methods and routes. `open_inference` adds to both.
"""
