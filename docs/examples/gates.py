"""A 2-2-1 sigmoid network learns AND, OR and XOR, from one random sample at a time.

Start `backpropd serve` first.
"""

import numpy as np

import backprop

INPUTS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
GATES = {"and": [0, 0, 0, 1], "or": [0, 1, 1, 1], "xor": [0, 1, 1, 0]}

with backprop.Client() as bp:
    for gate, truth_table in GATES.items():
        targets = np.array(truth_table)
        draws = np.random.default_rng(1).integers(4, size=(4, 25_000))
        with bp.learn(model=gate, inputs=2, outputs=1, preset="textbook", hidden=2, seed=1) as net:
            print(f"{gate.upper()}, with total error {net.error(INPUTS, targets):.5f} at first")
            for rows in draws:
                net.step(INPUTS[rows], targets[rows])  # One step for each row, in turn.
                print(f"  after {net.steps:7,} steps: {net.error(INPUTS, targets):.5f}")
            for a, b in INPUTS:
                print(f"  {a} {gate} {b} = {net.output([a, b])[0]:.3f}")
        print(f"  published as {net.version}\n")
