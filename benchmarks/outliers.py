"""How often simulated cells that follow their model are taken for outliers.

Run `python -m benchmarks.outliers [experiments]`.
"""

import sys

import numpy as np

import popdyn
from benchmarks.problems import MIG1_TIMES

DECAY_TIMES = np.linspace(0, 40, 15)


def designs() -> dict[str, tuple[popdyn.Model, object, dict[str, float] | None]]:
    models = popdyn.models
    return {
        "decay": (models.exponential_decay(), DECAY_TIMES, None),
        "decay, 5 frames": (models.exponential_decay(), DECAY_TIMES[::3], None),
        "decay, correlated": (models.exponential_decay(correlated=True), DECAY_TIMES, None),
        "mig1": (models.mig1(), MIG1_TIMES, {"glucose": 1}),
        "births, counts": (models.delayed_birth_death(counts=True), np.arange(25.0), None),
        "births, signal": (models.delayed_birth_death(), np.arange(25.0), None),
    }


def main(experiments: int) -> None:
    rng = np.random.default_rng(1)
    print("design, estimator, cells: fits, with wild values, with dominating cells")
    for name, (model, times, inputs) in designs().items():
        for estimator in (popdyn.FOCE(), popdyn.STS()):
            for cells in (6, 12, 50):
                texts = []
                for _ in range(experiments):
                    data = popdyn.simulate(model, times, cells, inputs, rng)
                    try:
                        texts.append(" ".join(estimator.fit(model, data).warnings))
                    except popdyn.DataError:  # too few cells can be fitted alone
                        continue
                counts = [sum(word in text for text in texts) for word in (" wild, ", " dominate")]
                print(f"{name}, {type(estimator).__name__}, {cells}:", len(texts), *counts)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 40)
