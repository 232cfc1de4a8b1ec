"""Training jobs.

`jobs` has the operations that users and runners call, and `attempts` those that workers call. Both work
through `job_rows`, the fair `queue` and the epoch `history`. A hyperparameter search runs as child jobs:
`brackets` manages those, `searches` has their workers' operations, and `trials` stores the results.
"""
