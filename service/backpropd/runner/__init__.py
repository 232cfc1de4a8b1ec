"""Worker processes, and the two ways of feeding them jobs: a local pool, and Temporal.

A worker's death costs its own job the work since the last checkpoint, and no other job anything.
"""
