"""Trains an MLP for one epoch, and saves its weights."""

import sys

import numpy as np
import torch

from features.peers.networks import mlp, train_one_epoch

if __name__ == "__main__":
    input, target = (torch.from_numpy(np.load(path)) for path in sys.argv[1:3])
    batch_size, *widths = map(int, sys.argv[4:])
    model = mlp(*widths)
    print(train_one_epoch(model, input, target, torch.nn.functional.mse_loss, batch_size))
    torch.save(model.state_dict(), sys.argv[3])
