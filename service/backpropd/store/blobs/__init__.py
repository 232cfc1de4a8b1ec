"""Files that are too large for the database: tables, checkpoints, plans, trial results and models.

`interface` defines a blob store, which `folder` and `bucket` implement. `tensors` is the file format.
The rest of the store goes through `tensor_files`, which ties each blob's lifetime to the row that names it.
"""
