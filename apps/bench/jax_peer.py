"""Trains a workload's MLP in JAX, with each epoch as one compiled scan, and prints its times and final loss as JSON."""

import json
import os
import sys
import time
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from workloads import LEARNING_RATE, SCORED_ROWS, WORKLOADS, Workload

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
# By name, because only a machine that runs this peer has them.
jax, optax = import_module("jax"), import_module("optax")


def first_weights(workload: Workload) -> list[tuple[Any, Any]]:
    """Drawn as PyTorch draws them."""
    random = np.random.default_rng(0)

    def draw(inputs: int, *shape: int) -> Any:
        return jax.numpy.asarray(random.uniform(-1, 1, shape) / inputs**0.5, "float32")

    return [(draw(inputs, inputs, outputs), draw(inputs, outputs)) for inputs, outputs in pairwise(workload.widths)]


def time_training(workload: Workload, folder: Path) -> dict[str, Any]:
    if jax.default_backend() != "gpu":
        return {"not_applicable": "this JAX sees no GPU"}
    jax.config.update("jax_default_matmul_precision", "highest")  # float32, as the other sides have it.
    adam, size = optax.adam(LEARNING_RATE), workload.batch_size

    def loss_of(weights: Any, x: Any, y: Any) -> Any:
        for weight, bias in weights[:-1]:
            x = jax.nn.relu(x @ weight + bias)
        x = x @ weights[-1][0] + weights[-1][1]
        if workload.loss == "mse":
            return ((x - y) ** 2).mean()
        return optax.softmax_cross_entropy_with_integer_labels(x, y).mean()

    def epoch(state: Any, key: Any, x: Any, y: Any) -> Any:
        def step(state: Any, rows: Any) -> tuple[Any, None]:
            weights, moments = state
            changes, moments = adam.update(jax.grad(loss_of)(weights, x[rows], y[rows]), moments)
            return (optax.apply_updates(weights, changes), moments), None

        order = jax.random.permutation(key, len(x))[: len(x) // size * size]
        return jax.lax.scan(step, state, order.reshape(-1, size))[0]

    x, y = (jax.numpy.asarray(np.load(file)) for file in workload.files(folder))
    x = x.reshape(len(x), -1)
    weights = first_weights(workload)
    state, keys = (weights, adam.init(weights)), list(jax.random.split(jax.random.key(0), workload.epochs))
    compiled = jax.jit(epoch)
    jax.block_until_ready(compiled(state, keys[0], x, y))
    stamps = [time.perf_counter()]
    for key in keys:
        state = jax.block_until_ready(compiled(state, key, x, y))
        stamps.append(time.perf_counter())
    return {
        "epoch_seconds": (np.diff(stamps) / workload.share_of_whole_batches).tolist(),
        "loss": float(loss_of(state[0], x[:SCORED_ROWS], y[:SCORED_ROWS])),
    }


if __name__ == "__main__":
    print(json.dumps(time_training(WORKLOADS[sys.argv[1]], Path(sys.argv[2]))))
