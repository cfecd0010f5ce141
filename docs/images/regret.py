"""Draws regret.png, the figure of the README: ``python docs/images/regret.py``."""

from pathlib import Path

from matplotlib.figure import Figure

from meshbandit_lab import simulate
from meshbandit_lab._report import chart_style, draw_band, log_axis, save_png

HERE = Path(__file__).resolve().parent
TRIALS = 50
POLICIES = {
    "drrb": "drrb, as in the paper",
    "drrb[radius=tight]": "drrb[radius=tight]",
    "tally": "tally",
    "central": "central, which needs a server",
}


def main() -> None:
    table = HERE.parents[1] / "tests" / "data" / "ten-arms.csv"
    results = simulate(means=str(table), policy=list(POLICIES), trials=TRIALS, horizon=100_000)
    with chart_style():
        figure = Figure(figsize=(7.5, 3.9), layout="constrained")
        axes = figure.subplots()
        for number, (policy, result) in enumerate(results.items()):
            regret = result.regret.mean(axis=1)
            mean, sd = regret.mean(axis=0), regret.std(axis=0, ddof=1)
            label = f"{POLICIES[policy]}: {mean[-1]:.0f}"
            draw_band(axes, result.slots, mean, sd, number, label=label)
            print(f"{policy}: {mean[-1]:.1f} ± {sd[-1]:.1f}")
        log_axis(axes, "x")
        axes.set(xlabel="slot", ylabel="regret per site", xlim=(10, 100_000), ylim=(0, None))
        axes.set_title(f"8 sites on a ring, 10 arms; mean ± sd of {TRIALS} trials")
        axes.legend(loc="upper left")
        save_png(figure, HERE / "regret.png")


if __name__ == "__main__":
    main()
