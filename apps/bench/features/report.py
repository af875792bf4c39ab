"""The time that the report adds to a run."""

import io
import time
from statistics import median
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn import inspection, metrics, neural_network  # type: ignore[import-untyped]

from features import inputs
from features.peers.tables import encode, with_polars
from features.sides import Bench, Feature, Row, Timing, timed

HIDDEN = [128, 128]
PAIRS = 5


def with_scikit_learn(model: Any, input: Any, truth: Any) -> None:
    """It scores, shuffles and draws as many rows as Kindling's report does."""
    predictions = model.predict(input)
    for guesses in (predictions, np.full_like(truth, truth.mean())):
        metrics.mean_absolute_error(truth, guesses)
        metrics.root_mean_squared_error(truth, guesses)
    rows = min(5000, 100_000 // input.shape[1])
    rises = inspection.permutation_importance(model, input[:rows], truth[:rows], n_repeats=1).importances_mean
    figure = Figure()
    curve, bars, scatter = (figure.add_subplot(1, 3, place) for place in (1, 2, 3))
    curve.plot(model.loss_curve_)
    largest = np.argsort(rises)[-20:]
    bars.barh([f"x{column}" for column in largest], rises[largest])
    scatter.scatter(truth[:500], predictions[:500])
    figure.savefig(io.StringIO(), format="svg")


def report(bench: Bench) -> Row:
    columns = bench.pick(8, 500)
    path = inputs.table(bench, 5000, numbers=columns, has_categories=False)
    data, layers = {"type": "csv", "path": path, "target": "target"}, {"type": "mlp", "hidden": HIDDEN}
    config = bench.config(f"report-{columns}", data=data, model=layers, train={"epochs": 1})

    def seconds(*options: str) -> float:
        began = time.perf_counter()
        bench.kindling("train", config, "--out", bench.fresh(), *options)
        return time.perf_counter() - began

    def ours() -> Timing:
        without = '--set=handlers=[{"type": "report", "enabled": false}]'
        # A difference of two processes cannot resolve less than a few milliseconds, and may even be negative.
        return Timing(max(median(seconds() - seconds(without) for _ in range(PAIRS)), 0.005))

    input, target, *held_out = encode(with_polars(path, []))
    model = neural_network.MLPRegressor(hidden_layer_sizes=HIDDEN, max_iter=1, random_state=0).fit(input, target)
    peers = {"scikit-learn, matplotlib": timed(lambda: with_scikit_learn(model, *held_out))}
    return Row(f"5,000 rows, {columns} columns", ours, peers)


FEATURES = [Feature("report", "command", report)]
