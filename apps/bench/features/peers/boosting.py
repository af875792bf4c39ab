"""Trains, scores or predicts a CSV file with pandas and CatBoost."""

import os
import sys
from typing import Any

import catboost  # type: ignore[import-untyped]
import pandas as pd  # type: ignore[import-untyped]

THREADS = int(os.environ["OMP_NUM_THREADS"])


def read_frame(path: Any) -> Any:
    """CatBoost takes pandas' categories much faster than text, but refuses a blank among them."""
    frame = pd.read_csv(path, engine="pyarrow")
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].fillna("").astype("category")
    return frame


def load_model(path: Any) -> Any:
    return catboost.CatBoostRegressor().load_model(str(path))


def main(command: str, model: str, table: str, target: str, out: str = "") -> None:
    frame = read_frame(table)
    truth = frame.pop(target)
    if command == "train":
        regressor = catboost.CatBoostRegressor(thread_count=THREADS, verbose=False, allow_writing_files=False)
        regressor.fit(frame, truth, cat_features=list(frame.select_dtypes("category"))).save_model(model)
        return
    predictions = load_model(model).predict(frame, thread_count=THREADS)
    if command == "eval":
        errors = predictions - truth.to_numpy()
        print(abs(errors).mean(), (errors**2).mean() ** 0.5, 1 - (errors**2).mean() / truth.var(ddof=0))
    else:
        pd.DataFrame({"prediction": predictions.astype("float32")}).to_csv(out, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
