"""The server. `app.py` is the map: it wires the faces to the core, and the core to a store and a runner."""
