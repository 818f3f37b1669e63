"""Draws error against time for one face, from the lines that `speed.py crops` prints.

python benchmarks/chart.py docs/chart.png < crops.jsonl
"""

import json
import sys

from matplotlib.figure import Figure

PEER_NAMES = {"opentrack": "opentrack (int8)", "fsanet": "FSA-Net"}
OURS, THEIRS = "#1665c1", "#666666"


def main(output: str) -> None:
    rows = [row for row in map(json.loads, sys.stdin) if "mae_deg" in row]
    figure = Figure((7, 3.6), layout="constrained")
    axes = figure.subplots()
    for row in rows:
        point, colour = (row["ms"], row["mae_deg"]), OURS if "model" in row else THEIRS
        name = f"hpe-jax {row['model']}" if "model" in row else PEER_NAMES.get(row["peer"], row["peer"])
        axes.plot(*point, "o" if "model" in row else "s", color=colour, markersize=8)
        axes.annotate(name, point, (0, 8), textcoords="offset points", color=colour, ha="center")
    axes.set(
        xscale="log", xlabel="milliseconds for one face, with its box given", ylabel="mean absolute error (°)"
    )
    axes.set_title("AFLW2000 on two CPU cores: lower and further left is better", fontsize=11)
    axes.margins(0.15)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25, which="both")
    figure.savefig(output, dpi=120)


if __name__ == "__main__":
    main(*sys.argv[1:])
