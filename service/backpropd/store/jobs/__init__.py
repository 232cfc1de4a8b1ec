"""Training jobs.

`jobs` has the operations that users call, `schedule` those of runners, and `attempts` those of workers. They
work through `job_rows` and the epoch `history`. `fair_share` chooses the project that gets a worker, and
`queue` the job. A hyperparameter search runs as child jobs: `brackets` manages those, `searches` has their
workers' operations, and `trials` stores the results.
"""
