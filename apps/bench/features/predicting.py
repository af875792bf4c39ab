"""Using a trained model: by the commands, by a Predictor, and from Python."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import kindling
import onnxruntime  # type: ignore[import-untyped]
import torch
from safetensors.torch import load_file

from features import inputs, runs
from features.peers import boosting
from features.peers.networks import cnn, mlp
from features.sides import THREADS, Bench, Feature, Row, Side, process, timed


def session_for(bench: Bench, run: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    return onnxruntime.InferenceSession(runs.onnx_file(bench, run), options)


def lines_in(path: Path, _: str) -> int:
    return path.read_bytes().count(b"\n")


def table_file(command: str, bench: Bench) -> Row:
    rows = bench.pick(1000, 1_000_000 if bench.table else 200_000)
    models, path = runs.table_models(bench), runs.table_to_predict(bench, rows)
    ours = partial(bench.kindling, command, models.run, path)
    peer = partial(bench.peer, "boosting", command, models.catboost, path, bench.target)
    what = f"{rows:,} rows of {bench.table.name if bench.table else 'CSV'}"
    if command == "eval":
        return Row(what, process(ours), {"pandas, CatBoost": process(peer)})
    own, other = bench.fresh(".csv"), bench.fresh(".csv")
    peers = {"pandas, CatBoost": process(partial(peer, other), partial(lines_in, other))}
    return Row(what, process(partial(ours, "--out", own), partial(lines_in, own)), peers, tolerance=0)


def picture_folder(command: str, bench: Bench) -> Row:
    count = bench.pick(32, 1000)
    run, folder = runs.cnn_run(bench, runs.SMALL_CNN), inputs.pictures(bench, count)
    own, other = bench.fresh(".csv"), bench.fresh(".csv")
    ours = partial(bench.kindling, command, run, folder)
    arguments = run / "model.safetensors", folder, other, runs.PICTURE_SIZE, *runs.SMALL_CNN
    peer = partial(bench.peer, "pictures", command, *arguments)
    what = f"{count:,} JPEG files, an exported CNN"
    if command == "eval":
        # The two decoders shrink a picture differently, which may change a few labels.
        scored = process(ours, lambda text: json.loads(text)["accuracy"])
        return Row(what, scored, {"Pillow, PyTorch": process(peer, float)}, tolerance=0.1)
    peers = {"Pillow, PyTorch": process(peer, partial(lines_in, other))}
    return Row(what, process(partial(ours, "--out", own), partial(lines_in, own)), peers, tolerance=0)


def array_row(bench: Bench) -> Row:
    hidden = bench.pick([64, 64], [1024] * 4)
    data, layers = {"type": "npy", **inputs.arrays(bench, 500)}, {"type": "mlp", "hidden": hidden}
    run = bench.trained(f"mlp-{len(hidden)}x{hidden[0]}", data=data, model=layers, train={"epochs": 1})
    model, row = mlp(inputs.FEATURES, *hidden, 1).eval(), torch.ones(1, inputs.FEATURES)
    model.load_state_dict(load_file(run / "model.safetensors"))
    session, feed = session_for(bench, run), {"input": row.numpy()}
    peers: dict[str, Side] = {
        "PyTorch": torch.inference_mode()(timed(lambda: model(row).item())),
        "ONNX Runtime": timed(lambda: session.run(None, feed)[0].item()),
    }
    ours = bench.library("predictor", run=run, features=inputs.FEATURES)
    return Row(f"one row, an MLP of {len(hidden)} by {hidden[0]:,}", ours, peers)


def table_rows(interface: str, bench: Bench) -> Row:
    rows = bench.pick(1, 20_000)
    models = runs.table_models(bench)
    frame = boosting.read_frame(runs.table_to_predict(bench, 20_000)).drop(columns=bench.target).head(rows)
    trees, session = boosting.load_model(models.catboost), session_for(bench, models.run)
    what = bench.pick("one row", f"{rows:,} rows") + " in memory"

    def with_catboost(cells: Any) -> Side:
        return timed(lambda: len(trees.predict(cells, thread_count=bench.pick(1, THREADS))))

    if interface == "Python":
        ours = timed(lambda: len(session.run(None, kindling.inputs_for(session, frame))[0]))
        return Row(f"{what}, by inputs_for and ONNX", ours, {"CatBoost": with_catboost(frame)})
    records = bench.cached(f"{models.run.name}-{rows}.records", lambda path: frame.to_json(path, orient="records"))
    feed = kindling.inputs_for(session, frame)
    peers = {
        "CatBoost": with_catboost(bench.pick(frame.to_numpy().tolist(), frame)),
        "ONNX Runtime": timed(lambda: len(session.run(None, feed)[0])),
    }
    return Row(what, bench.library("predictor", run=models.run, records=records), peers)


def load_run(bench: Bench) -> Row:
    shape = bench.pick(runs.SMALL_CNN, runs.LARGE_CNN)
    run, model = runs.cnn_run(bench, shape), cnn(*shape)
    peer = timed(lambda: model.load_state_dict(load_file(run / "model.safetensors")))
    return Row(runs.describe_cnn(shape), timed(lambda: kindling.load(run, model)), {"safetensors": peer})


FEATURES = [
    Feature("eval a table", "command", partial(table_file, "eval")),
    Feature("predict a table", "command", partial(table_file, "predict")),
    Feature("predict a table", "C++", partial(table_rows, "C++")),
    Feature("predict a table", "Python", partial(table_rows, "Python")),
    Feature("eval pictures", "command", partial(picture_folder, "eval")),
    Feature("predict pictures", "command", partial(picture_folder, "predict")),
    Feature("predict an array", "C++", array_row),
    Feature("load a run", "Python", load_run),
]
