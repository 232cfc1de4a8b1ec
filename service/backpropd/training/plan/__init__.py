"""A job's training plan: every decision that rests on the table's rows, made once and then stored.

`resolve` makes the decisions, `plan` holds them and `file` stores them. A job that resumes follows its stored
plan, so a change to a heuristic never breaks it.
"""
