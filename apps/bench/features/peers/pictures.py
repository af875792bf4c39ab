"""Decodes pictures with Pillow. As a program, it scores or predicts a folder of them with PyTorch."""

import csv
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps


def read_pictures(folder: Path, size: int) -> tuple[list[Path], NDArray[np.uint8]]:
    files = sorted(folder.glob("*/*.jpg"))
    pixels = np.empty((len(files), size, size, 3), np.uint8)

    def read(i: int) -> None:
        with Image.open(files[i]) as picture:
            picture.draft("RGB", (size, size))  # The decoder then shrinks the picture, which is much faster.
            pixels[i] = np.asarray(ImageOps.fit(picture, (size, size), Image.Resampling.BICUBIC))

    with ThreadPoolExecutor(int(os.environ["OMP_NUM_THREADS"])) as pool:
        list(pool.map(read, range(len(files))))
    return files, pixels


def main(command: str, weights: str, folder: str, out: str, size: str, *shape: str) -> None:
    import torch
    from safetensors.torch import load_file

    from features.peers.networks import cnn

    model = cnn(*map(int, shape)).eval()
    model.load_state_dict(load_file(weights))
    files, pixels = read_pictures(Path(folder), int(size))
    with torch.inference_mode():
        # The permuted batches stay channels-last in memory.
        batches = torch.split(torch.from_numpy(pixels).permute(0, 3, 1, 2), 64)
        chances = torch.cat([model(batch / 255) for batch in batches]).softmax(1)
    classes = sorted({file.parent.name for file in files})
    rows = list(zip(files, (classes[i] for i in chances.argmax(1).tolist()), chances.tolist(), strict=True))
    if command == "eval":
        print(sum(file.parent.name == label for file, label, _ in rows) / len(rows))
        return
    with open(out, "w", newline="") as stream:
        csv.writer(stream).writerows([["file", "prediction", *classes], *([*row[:2], *row[2]] for row in rows)])


if __name__ == "__main__":
    main(*sys.argv[1:])
