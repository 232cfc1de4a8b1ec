"""Operations on a whole store.

`data_folder` locks, creates and opens a store. `copying` copies one, for a backup or a move to a cluster.
"""
