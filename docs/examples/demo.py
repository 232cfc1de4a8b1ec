"""Trains on three quarters of the Palmer penguins, and predicts the species of the others."""

import csv
from pathlib import Path

import backprop

with Path(__file__).with_name("penguins.csv").open(newline="") as file:
    penguins = [
        {name: None if cell == "NA" else cell for name, cell in row.items()} for row in csv.DictReader(file)
    ]
held_out = penguins[::4]
training = [penguin for number, penguin in enumerate(penguins) if number % 4]

print(
    "Starting a private server. Its first start compiles the engine, which takes a little while.", flush=True
)
with backprop.local() as bp:
    job = bp.train(training, target="species", model="penguins", seed=7)
    version = job.wait()
    answer = bp.predict(version, held_out)

print(f"Trained {version.name} on {len(training)} penguins. Some that it never saw:\n")
print(f"{'island':10} {'bill, mm':>8} {'mass, g':>8}   {'species':10} {'predicted':10} probability")
results = list(zip(held_out, answer.values, answer.probabilities.max(axis=1), strict=True))
for penguin, predicted, probability in results[::8]:
    measured = f"{penguin['island']:10} {penguin['bill_length_mm']:>8} {penguin['body_mass_g']:>8}"
    print(f"{measured}   {penguin['species']:10} {predicted:10} {probability:11.3f}")
right = sum(penguin["species"] == predicted for penguin, predicted, _ in results)
print(f"\n{right} of {len(held_out)} held-out penguins are right.")
