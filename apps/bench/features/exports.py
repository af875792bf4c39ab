"""The export of a PyTorch model for Kindling, and of a run to ONNX."""

from functools import partial

import kindling
import torch

from features import runs
from features.peers.networks import cnn
from features.sides import Bench, Feature, Row, process, timed


def from_python(bench: Bench) -> Row:
    """Kindling needs the graphs of both modes, and checks the gradients. The peer exports one graph."""
    shape = bench.pick(runs.SMALL_CNN, runs.LARGE_CNN)
    model, example = cnn(*shape), torch.randn(2, 3, runs.PICTURE_SIZE, runs.PICTURE_SIZE)

    def peer() -> None:
        program = torch.export.export(model, (example,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
        torch.export.save(program, bench.fresh(".pt2"))

    ours = timed(lambda: kindling.export(model, example, bench.fresh(".pt2")))
    return Row(runs.describe_cnn(shape), ours, {"torch.export": timed(peer)})


def to_onnx(bench: Bench) -> Row:
    shape = bench.pick(runs.SMALL_CNN, runs.LARGE_CNN)
    run = runs.cnn_run(bench, shape)
    arguments = run / "model.safetensors", bench.fresh(".onnx"), runs.PICTURE_SIZE, *shape
    peers = {
        f"torch.onnx, {exporter}": process(partial(bench.peer, "to_onnx", exporter, *arguments))
        for exporter in ("dynamo", "TorchScript")
    }
    ours = process(lambda: bench.kindling("export", run, "--out", bench.fresh(".onnx")))
    return Row(runs.describe_cnn(shape), ours, peers)


FEATURES = [Feature("export a model", "Python", from_python), Feature("export to ONNX", "command", to_onnx)]
