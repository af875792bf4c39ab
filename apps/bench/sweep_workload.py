"""The workload "sweep": 24 settings over 5 folds, with the trainer and with scikit-learn's GridSearchCV.

Both sides read a CSV file, standardize inside each fold, use two processes, and train the best setting on all rows. As
a program, this is the child that writes the file or runs scikit-learn.
"""

import json
import sys
import tempfile
import time
from statistics import median

from results import Finding
from runner import Runner, run_for_report, run_process

ROWS, FEATURES, FOLDS, EPOCHS, BATCH_SIZE, ROUNDS = 5000, 10, 5, 30, 64, 3
NETWORKS = [[32], [64], [128], [32, 32], [64, 64], [128, 64]]
RATES = [0.0003, 0.001, 0.003, 0.01]


def write_table(path: str) -> None:
    import numpy as np
    from sklearn.datasets import make_friedman1  # type: ignore[import-untyped]

    inputs, target = make_friedman1(ROWS, FEATURES, noise=1, random_state=0)
    header = ",".join([*(f"x{i}" for i in range(FEATURES)), "y"])
    np.savetxt(path, np.column_stack([inputs, target]), fmt="%.5f", delimiter=",", header=header, comments="")


def time_scikit_learn(path: str, processes: str) -> None:
    """Its imports are not timed. It computes in float32, which is faster than its default."""
    import numpy as np
    from sklearn.compose import TransformedTargetRegressor  # type: ignore[import-untyped]
    from sklearn.model_selection import GridSearchCV, KFold  # type: ignore[import-untyped]
    from sklearn.neural_network import MLPRegressor  # type: ignore[import-untyped]
    from sklearn.pipeline import make_pipeline  # type: ignore[import-untyped]
    from sklearn.preprocessing import StandardScaler  # type: ignore[import-untyped]

    began = time.perf_counter()
    table = np.loadtxt(path, np.float32, delimiter=",", skiprows=1)
    network = MLPRegressor(alpha=0, batch_size=BATCH_SIZE, max_iter=EPOCHS, n_iter_no_change=EPOCHS, random_state=0)
    search = GridSearchCV(
        TransformedTargetRegressor(make_pipeline(StandardScaler(), network), transformer=StandardScaler()),
        {
            "regressor__mlpregressor__hidden_layer_sizes": NETWORKS,
            "regressor__mlpregressor__learning_rate_init": RATES,
        },
        scoring="neg_mean_absolute_error",
        cv=KFold(FOLDS, shuffle=True, random_state=0),
        n_jobs=int(processes),
    ).fit(table[:, :-1], table[:, -1])
    print(json.dumps({"seconds": time.perf_counter() - began, "score": -search.best_score_}))


def sweep(runner: Runner) -> list[Finding]:
    table, config = runner.folder / "sweep.csv", runner.folder / "sweep.json"
    run_process([sys.executable, __file__, "write", table])
    settings = {
        "device": "cpu",
        "data": {"type": "csv", "path": table.name, "target": "y"},
        "model": "mlp",
        "train": {"epochs": EPOCHS, "batch_size": BATCH_SIZE},
        "sweep": {"metric": "val/mae", "folds": FOLDS, "parameters": {"model.hidden": NETWORKS, "optimizer.lr": RATES}},
    }
    config.write_text(json.dumps(settings))
    ours, theirs = [], []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory(dir=runner.folder) as out:
            began = time.perf_counter()
            result = run_for_report([runner.bin / "kindling", "sweep", config, "--out", out, "--nproc", runner.threads])
            ours.append({"seconds": time.perf_counter() - began, "score": result["best"]["score"]})
        theirs.append(run_for_report([sys.executable, __file__, "scikit-learn", table, runner.threads]))
    own, peer = ([report["seconds"] for report in side] for side in (ours, theirs))
    times = " against ".join(f"{median(side):.1f} s ({min(side):.1f} to {max(side):.1f})" for side in (own, peer))
    scores = f"the best MAE is {ours[0]['score']:.3f} against {theirs[0]['score']:.3f}"
    what = f"`sweep`, {len(NETWORKS) * len(RATES)} settings over {FOLDS} folds: speed over scikit-learn's GridSearchCV"
    return [Finding(what, f"{median(peer) / median(own):.1f}x", f"{times}; {scores}")]


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write_table(sys.argv[2])
    else:
        time_scikit_learn(sys.argv[2], sys.argv[3])
