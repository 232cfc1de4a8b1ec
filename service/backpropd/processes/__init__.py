"""How one server runs as several processes and threads. Nothing here knows of models or jobs.

Workers, serving processes and readers are all children of one kind: `child.py` is the parent's side,
`parent.py` is the child's side, and `pipe.py` is the protocol between them.
"""
