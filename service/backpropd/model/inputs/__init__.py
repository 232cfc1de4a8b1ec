"""From channels to a network's inputs: scaled numbers, piecewise-linear embeddings and look-ups.

All of it is learnt from training rows only, and is held in plain arrays that travel with the model.
"""
