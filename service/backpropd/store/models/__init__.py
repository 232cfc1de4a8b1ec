"""Trained models.

`models` has the operations on models and versions, and `aliases` moves one alias. `versions` resolves
references and publishes versions inside a caller's transaction, as jobs need. `traffic` stores the counts
that drift is measured on.
"""
