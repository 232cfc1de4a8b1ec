"""The HTTP face: probes, metrics, prediction and the dashboard.

Every route is an `Endpoint`, which asks for its role, so none can be left unguarded.
"""
