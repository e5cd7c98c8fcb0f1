"""The table of false verdicts and power in docs/ablations.md, from simulated studies.

python -m benchmarks.verdicts
"""

import numpy as np

from devtools.simulated_studies import NOISES, false_verdicts, power, study

STUDIES, STANDARD_ERRORS = 2000, 4

if __name__ == "__main__":
    print("| Seeds | Seed noise | False, 1 / 3 / 8 variants | Power, 1 / 3 / 8 variants |")
    for seeds in (2, 3, 5, 10):
        for noise in NOISES:
            rng = np.random.default_rng(2)
            error = np.std([study(rng, noise, seeds, 1)[0].delta for _ in range(STUDIES)])
            wrong = [false_verdicts(noise, seeds, count, STUDIES) for count in (1, 3, 8)]
            effect = STANDARD_ERRORS * error
            found = [power(noise, seeds, count, effect, STUDIES // 4) for count in (1, 3, 8)]
            cells = " / ".join(f"{100 * each:.1f}" for each in wrong)
            cells += " | " + " / ".join(f"{100 * each:.0f}" for each in found)
            print(f"| {seeds} | {noise} | {cells} |", flush=True)
