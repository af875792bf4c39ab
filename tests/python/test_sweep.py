"""A sweep's score against scikit-learn's metric over out_of_fold.csv."""

import io
import json
import subprocess

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn import metrics


@pytest.fixture
def sweep(tmp_path, binaries):
    def run(data, model, metric, **more):
        parameters = {"optimizer.lr": [0.001, 0.01]}
        config = {"data": data, "model": model, "metrics": [metric], "train": {"epochs": 3}, "device": "cpu"}
        (tmp_path / "c.json").write_text(json.dumps(config | more | {"sweep": {"folds": 4, "parameters": parameters}}))
        text = subprocess.check_output([binaries / "kindling", "sweep", "c.json", "--out", "s"], cwd=tmp_path)
        return json.loads(text)["best"], pd.read_csv(tmp_path / "s" / "out_of_fold.csv")

    return run


@pytest.fixture
def table(tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"x": random.normal(size=300), "shop": random.integers(25, size=300), "day": range(300, 0, -1)})
    rows["price"] = 1000 + 50 * rows.x + random.normal(size=300)
    rows["sold"] = np.where(rows.x + random.normal(size=300) > 1, "yes", "no")
    rows.to_csv(tmp_path / "t.csv", index=False)
    return rows


CASES = {
    "rmse": ("price", lambda y, found: metrics.root_mean_squared_error(y, found.prediction)),
    "r2": ("price", lambda y, found: metrics.r2_score(y, found.prediction)),
    "accuracy": ("sold", lambda y, found: metrics.accuracy_score(y, found.prediction)),
    "f1": ("sold", lambda y, found: metrics.f1_score(y, found.prediction, pos_label="yes")),
    "roc_auc": ("sold", lambda y, found: metrics.roc_auc_score(y == "yes", found.probability_yes)),
}


@pytest.mark.parametrize("metric", CASES)
@pytest.mark.parametrize("model, split", [("mlp", "auto"), ("tabular", "group"), ("mlp", "time")])
def test_the_score_is_the_metric_over_all_held_out_rows(metric, model, split, table, sweep):
    target, score = CASES[metric]
    data = {"type": "csv", "path": "t.csv", "target": target, "features": "x", "test": 0.1, "split": split}
    best, found = sweep(data | {"split_column": {"group": "shop", "time": "day"}.get(split)}, model, metric)
    assert len(found) == len(table)
    held = found.fold.notna()
    assert best["score"] == pytest.approx(score(table[target][held], found[held]), abs=1e-4)
    by_fold = [score(table[target][rows.index], rows) for _, rows in found.groupby("fold")]
    assert best["fold_scores"] == pytest.approx(by_fold, abs=1e-4)
    assert best["fold_deviation"] == pytest.approx(np.std(by_fold), abs=1e-4)
    if split == "group":
        assert (found.fold.fillna(0).groupby(table.shop).nunique() == 1).all()
    if split == "time":
        assert list(found.fold.fillna(0)[::-1]) == [0] * 54 + [1] * 54 + [2] * 54 + [3] * 54 + [4] * 54 + [0] * 30


def test_arrays_have_folds_too(tmp_path, table, sweep):
    labels = (table.sold == "yes").to_numpy(np.int64)
    np.save(tmp_path / "x.npy", table[["x"]].to_numpy(np.float32))
    np.save(tmp_path / "y.npy", labels)
    best, found = sweep({"type": "npy", "input": "x.npy", "target": "y.npy", "test": 0.1}, "mlp", "roc_auc")
    held = found.fold.notna()
    assert held.sum() == 270
    assert best["score"] == pytest.approx(metrics.roc_auc_score(labels[held], found.probability_1[held]), abs=1e-4)


def test_a_recommender_has_folds_too(tmp_path, table, sweep):
    data = {"type": "csv", "path": "t.csv", "user": "shop", "item": "sold", "target": "x"}
    best, found = sweep(data, "recommender", "mae")
    assert list(found.shop) == list(table.shop)
    assert best["score"] == pytest.approx(metrics.mean_absolute_error(table.x, found.prediction), abs=1e-5)


@pytest.mark.parametrize("folds", [None, 2])
def test_an_average_of_trials_predicts_their_mean(tmp_path, binaries, folds):
    def kindling(*arguments):
        return subprocess.run([binaries / "kindling", *arguments], cwd=tmp_path, capture_output=True, text=True)

    def predictions(folder):
        return pd.read_csv(io.StringIO(kindling("predict", folder, "test.csv").stdout))["prediction"]

    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["x", "z"]).eval("y = x * z")
    table[:150].to_csv(tmp_path / "a.csv", index=False)
    table[150:].to_csv(tmp_path / "test.csv", index=False)
    data = {"type": "csv", "path": "a.csv", "target": "y", "test": {"path": "test.csv"}}
    sweep = {"average": 3, "folds": folds, "parameters": {"model.hidden": [[4], [8], [8, 8], [16]]}}
    config = {"data": data, "model": {"type": "tabular", "members": 2}, "train": {"epochs": 3}, "sweep": sweep}
    (tmp_path / "c.json").write_text(json.dumps(config))
    done = kindling("sweep", "c.json", "--out", "s")
    assert done.returncode == 0, done.stderr
    average = json.loads(done.stdout)["average"]
    assert average["trials"] == pd.read_csv(tmp_path / "s/trials.csv").sort_values("score")["trial"][:3].tolist()

    mean = np.mean([predictions(f"s/{name}") for name in ("best", "best-2", "best-3")], axis=0)
    np.testing.assert_allclose(predictions("s"), mean, atol=1e-5)
    assert average["metrics"]["test/mae"] == pytest.approx(np.abs(mean - table.y[150:]).mean(), abs=1e-5)
    assert kindling("export", "s").returncode == 0
    columns = {name: table[name][150:].to_numpy() for name in "xz"}
    (exported,) = onnxruntime.InferenceSession(tmp_path / "s/model.onnx").run(None, columns)
    np.testing.assert_allclose(exported, mean, atol=1e-4)

    refused = kindling("sweep", "c.json", "--out", "t", "--set", 'sweep.parameters={"data.features": ["x", "z"]}')
    assert "data.features gives it another preprocessing" in refused.stderr
