"""Trained models.

`models` has the operations on models, versions and aliases. `versions` resolves references and publishes
versions inside a caller's transaction, as jobs need. `traffic` stores the counts that drift is measured on.
"""
