"""Small seeded tables, and jobs of a useful length."""

import numpy as np

# Adam, dropout, shuffling and a schedule: everything that a checkpoint has to carry.
STATEFUL = {
    "preset": "plain",
    "hidden": [64],
    "dropout": 0.1,
    "schedule": "cosine",
    "warmup": 0.05,
    "batch_size": 32,
    "validation_fraction": 0.2,
    "seed": 3,
}
QUICK = {"preset": "plain", "hidden": [8], "epochs": 5}
ENDLESS = STATEFUL | {"epochs": 1_000_000}
SEARCH = {"trials": 15, "epochs": 30, "seed": 3}


def blobs(rows=200, columns=4, seed=0):
    """Columns x0, x1, ... and a noisy `label`, "yes" or "no"."""
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(rows, columns))
    score = inputs[:, 0] - inputs[:, 1] + random.normal(scale=0.5, size=rows)
    return {f"x{index}": inputs[:, index] for index in range(columns)} | {
        "label": np.where(score > 0, "yes", "no")
    }


def epochs_for(bp, dataset, seconds, **options):
    """How many epochs take about this long on this machine, now."""
    probe = bp.train(dataset, "label", model="probe", epochs=20, **options)
    probe.wait()
    return max(40, int(20 * seconds / probe.progress.seconds))


def history(job):
    return [(epoch.epoch, epoch.train_loss, epoch.validation_loss, epoch.metric) for epoch in job.watch()]


def trial_results(job):
    return [(it.number, it.state, it.score, it.first_score, it.weight) for it in job.trials()]
