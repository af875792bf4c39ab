"""Loads a CNN's weights, and writes it with one of the two exporters of torch.onnx."""

import sys

import torch
from safetensors.torch import load_file

from features.peers.networks import cnn

if __name__ == "__main__":
    exporter, weights, out = sys.argv[1:4]
    size, *shape = map(int, sys.argv[4:])
    model, example = cnn(*shape).eval(), (torch.zeros(2, 3, size, size),)
    model.load_state_dict(load_file(weights))
    if exporter == "dynamo":
        torch.onnx.export(model, example, out, dynamic_shapes=({0: "batch"},), external_data=False)
    else:
        torch.onnx.export(model, example, out, dynamo=False, input_names=["input"], dynamic_axes={"input": [0]})
