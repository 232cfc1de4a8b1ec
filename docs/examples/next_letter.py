"""A network learns which letter comes next: first among A, B and C, then in the whole alphabet.

A letter goes in as a row with a single 1. Start `backpropd serve` first.
"""

from string import ascii_uppercase

import numpy as np

import backprop

with backprop.Client() as bp:
    for model, letters in {"abc": "ABC", "alphabet": ascii_uppercase}.items():
        one_hot = np.eye(len(letters))
        following = np.array([*letters[1:], letters[0]])
        version = bp.train(
            one_hot,
            following,
            model=model,
            task="multiclass",
            preset="textbook",
            hidden=len(letters),
            activation="tanh",
            output_activation="softmax",
            biases=False,
            init="xavier",
            loss="cross_entropy",
            learning_rate=0.1,
            epochs=300,
            seed=1,
        ).wait()
        answer = bp.predict(version, one_hot)
        print(*(f"{letter}→{guess}" for letter, guess in zip(letters, answer.values, strict=True)))
        print(f"{version.name}: the lowest probability is {answer.probabilities.max(axis=1).min():.2f}")
