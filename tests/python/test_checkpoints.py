"""The checkpoint format, read as docs/checkpoints.md describes it."""

import json
import subprocess
import zlib

from safetensors import safe_open
from safetensors.numpy import load_file, save_file

CONFIG = {"data": {"type": "synthetic", "rows": 100}, "model": "mlp", "train": {"epochs": 1}}


def read(path):
    with safe_open(path, "numpy") as file:
        return load_file(path), file.metadata()


def checksum(tensors, metadata):
    parts = [f"{key}\0{value}\0".encode() for key, value in sorted(metadata.items()) if key != "checksum"]
    for name, array in sorted(tensors.items()):
        kind = {"f": "F", "i": "I"}.get(array.dtype.kind, "U")
        header = " ".join([f"{kind}{array.itemsize}", *map(str, array.shape)])
        parts += [f"{name}\0{header}\0".encode(), array.tobytes()]
    return f"{zlib.crc32(b''.join(parts)):08x}"


def test_python_reads_a_checkpoint_and_its_checksum(train):
    run = train(CONFIG)
    (path,) = (run / "checkpoints").iterdir()
    tensors, metadata = read(path)
    assert metadata["kindling_checkpoint"] == "1"
    assert metadata["checksum"] == checksum(tensors, metadata)
    assert json.loads(metadata["state"])["values"]["engine/epoch"] == 1
    for name, weight in load_file(run / "model.safetensors").items():
        assert (tensors[f"objects/model/{name}"] == weight).all()


def test_a_later_format_is_refused_and_not_taken_for_damage(train, binaries):
    run = train(CONFIG)
    (path,) = (run / "checkpoints").iterdir()
    tensors, metadata = read(path)
    metadata["kindling_checkpoint"] = "2"
    save_file(tensors, path, {**metadata, "checksum": checksum(tensors, metadata)})
    command = [binaries / "kindling", "train", run / "config.json", "--resume"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert "format 2" in result.stderr
    assert path.exists()
