"""Learns how a table's columns become a network's inputs, and its outputs the user's labels and units.

All of it is learnt from training rows only, and is held in plain arrays that travel with the model.
"""
