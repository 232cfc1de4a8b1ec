"""The server. `app.py` starts its processes, and `serving.py` wires the transports to the core."""
