"""What a user of the wheel writes: a model, its data and a config. The label is whether the first input is positive."""

import json
from pathlib import Path

import kindling
import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(2000, 4)
kindling.export(nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 2)), inputs[:8], "net.pt2")
np.save("x.npy", inputs.numpy())
np.save("y.npy", (inputs[:, 0] > 0).long().numpy())
np.save("new.npy", np.array([[-2, 0, 0, 0], [2, 0, 0, 0]], dtype="float32"))
data = {"type": "npy", "input": "x.npy", "target": "y.npy"}
Path("config.json").write_text(json.dumps({"data": data, "model": {"type": "exported", "path": "net.pt2"}}))
