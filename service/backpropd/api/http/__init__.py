"""The HTTP listener, with its probes, its metrics and prediction in plain JSON.

Every route is an `HttpEndpoint`, which has a role and a `Gate`, so none can be left unguarded.
"""
