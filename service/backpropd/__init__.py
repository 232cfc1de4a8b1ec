"""The server. `app.py` starts its processes and its runner, and `serving.py` wires the faces to the core."""
