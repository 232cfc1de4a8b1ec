"""The HTTP listener, with its probes, its metrics and prediction in plain JSON.

Every route is an `Endpoint`, which asks for its role, so none can be left unguarded.
"""
