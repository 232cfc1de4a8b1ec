"""The arithmetic: activations, layers, losses, optimizers and the backpropagation step.

It works on arrays only, with no I/O. A forward pass never changes a network, so threads may share one. Every
random choice is a function of a seed and a counter, so a seed gives the same bits however the work is sliced.

Start with `reference`, which is the method in plain NumPy. The compiled engine reads in this order:
activation, loss, network, backprop, optimizer, learner, descent. `features` and `embedding` lead from a
table's values to the first layer, `terms` and `bags` from its texts, and `fast` holds the speed-ups.

Kernels check no bounds: their callers do.
"""
