"""The gRPC listener, and the services of `protos/backprop`.

Every method is registered with a role, and gets a `Gate`, so none can be left unguarded.
"""
