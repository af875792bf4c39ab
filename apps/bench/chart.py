"""Draws each side's speed over tuned Ignite, as the README shows it. Hand-written steps have a table instead."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from results import OURS, Results
from workloads import WORKLOADS

# Colours that readers with any colour vision can tell apart.
STYLES = {
    OURS: ("Kindling", "#d55e00"),
    "compile": ("torch.compile", "#0072b2"),
    "libtorch-tutorial": ("LibTorch tutorial", "#56b4e9"),
    "lightning": ("Lightning, tuned", "#009e73"),
    "ignite-quick-start": ("Ignite quick start", "#999999"),
}
TICKS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]


def make_figure(results: Results) -> Figure:
    speedups = {
        name: {side: speedup for side in STYLES if (speedup := results.speedup(name, side))}
        for name in results.workloads
        if not WORKLOADS[name].is_custom
    }
    speedups = {name: sides for name, sides in speedups.items() if sides}
    if not speedups:
        raise SystemExit("the chart needs a bundled model with times for ignite-tuned and for another side")
    values = [speedup for sides in speedups.values() for speedup in sides.values()]
    figure = Figure(figsize=(8, 1.3 + 0.14 * (len(values) + len(speedups))), layout="constrained", facecolor="white")
    axes = figure.subplots()
    row, middles = 0, []
    for sides in speedups.values():
        middles.append(row + (len(sides) - 1) / 2)
        for side, speedup in sides.items():
            axes.barh(row, speedup - 1, left=1, height=0.85, color=STYLES[side][1], zorder=2)
            label = f"{speedup:.2f}×" if speedup < 10 else f"{speedup:.0f}×"
            weight = "bold" if side == OURS else "normal"
            axes.text(max(speedup, 1) * 1.04, row, label, va="center_baseline", size=8, weight=weight)
            row += 1
        row += 1
    axes.set_xscale("log")
    axes.set_xticks(TICKS, [f"{tick:g}×" for tick in TICKS])
    axes.minorticks_off()
    axes.set_xlim(min(*values, 1) / 1.3, max(*values, 1) * 1.6)
    axes.set_xlabel(f"Speed over tuned Ignite ({results.machine})")
    axes.set_yticks(middles, list(speedups))
    axes.set_ylim(row - 1, -1)
    axes.tick_params(length=0)
    axes.grid(axis="x", color="#e8e8e8")
    axes.set_axisbelow(True)
    axes.axvline(1, color="#333333", linewidth=1, zorder=3)
    axes.set_frame_on(False)
    shown = [style for side, style in STYLES.items() if any(side in sides for sides in speedups.values())]
    handles = [Patch(color=colour, label=name) for name, colour in shown]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles), frameon=False, fontsize=9)
    return figure


def draw_chart(results: Results, file: Path) -> None:
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "kindling", "font.sans-serif": "DejaVu Sans"}):
        make_figure(results).savefig(file, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
