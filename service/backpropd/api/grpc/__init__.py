"""The gRPC listener, and the services of `protos/backprop`.

Every method is registered through `Gate`, which asks for its role, so none can be left unguarded.
"""
