"""How often a simulated sweep credits a key that does nothing, and finds one that does.

python -m benchmarks.effects
"""

from devtools.simulated_designs import DCMI, SRGTM, WORLDS, false_credits, power

DESIGN_TRIALS = {20: 14, 40: 20, 100: 50}  # by the sweep's trials
GAPS = (2, 4, 6)

if __name__ == "__main__":
    print("model, trials: false credits under", ", ".join(WORLDS), "| power at", GAPS, "SDs")
    for model, sizes in (("dcmi", DCMI), ("srgtm", SRGTM)):
        for budget, trials in DESIGN_TRIALS.items():
            false = [f"{100 * false_credits(sizes, trials, each, 2000):.1f}" for each in WORLDS]
            found = [f"{100 * power(sizes, trials, gap, 500):.0f}" for gap in GAPS]
            print(f"{model}, {budget}: {' / '.join(false)} | {' / '.join(found)}", flush=True)
