"""The gRPC face: decode, call the core, encode.

Every method is registered through `Gate`, which asks for its role, so none can be left unguarded.
"""
