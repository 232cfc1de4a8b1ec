"""A search: many trials of settings on the job's own hold-outs, and a blend of the best.

Trials come in brackets, each of which any worker can run alone. A bracket takes a first look at a few trials
and trains the best of them in full. Nothing in it depends on another bracket, so neither the number of
workers nor their timing changes a bit.
"""
