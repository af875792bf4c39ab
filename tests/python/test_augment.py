"""Each transform is torchvision's or timm's, when those are given the same random numbers."""

import importlib
import json
import subprocess
from unittest import mock

import numpy as np
import pytest
import torch
from architectures import import_timm
from PIL import Image
from safetensors.torch import load_file, save_file
from scipy.stats import beta

SAMPLES = 64


@pytest.fixture(scope="module")
def transforms():
    import_timm()
    return importlib.import_module("timm.data.transforms_factory").transforms


@pytest.fixture
def augment(tmp_path, binaries):
    def run(batch, *words):
        save_file(batch, tmp_path / "batch")
        subprocess.run([binaries / "dump_data", "out", "augment", "batch", *map(str, words)], cwd=tmp_path, check=True)
        return load_file(tmp_path / "out")

    return run


def images(channels=3, height=23, width=31):
    return torch.rand(SAMPLES, channels, height, width, generator=torch.Generator().manual_seed(0))


def drawing(uniform, whole=(), order=None):
    """PyTorch's generator gives these numbers, from 0 to 1, in turn."""
    uniform, whole = iter(uniform), iter(whole)

    class Empty:
        def uniform_(self, low, high):
            return torch.tensor([float(low) + (float(high) - float(low)) * next(uniform)], dtype=torch.float64)

    return mock.patch.multiple(
        torch,
        empty=lambda _: Empty(),
        randint=lambda low, high, size: torch.tensor([int(high * next(whole))]),
        randperm=lambda _: order,
    )


def drawing_box(draws):
    """Kindling draws ten areas, ten ratios, and then the corner."""
    return drawing(draws[:20].view(2, 10).T.flatten().tolist(), draws[20:22].tolist())


@pytest.mark.parametrize(
    ("size", "scale", "ratio"),
    [
        ((16, 16), (0.08, 1), (3 / 4, 4 / 3)),
        ((7, 40), (0.5, 1), (0.5, 2)),
        ((12, 5), (0.01, 1), (0.2, 5)),
        ((64, 8), (0.01, 1), (0.2, 5)),
        ((9, 9), (0.9, 1), (0.8, 1)),
    ],
)
@pytest.mark.parametrize("padded", [False, True])
def test_resized_crops_match_torchvision(augment, transforms, size, scale, ratio, padded):
    batch = {"input": images(), "target": (images(1)[:, 0] * 9).long()}
    height, width = (20, 27) if padded else (23, 31)
    if padded:
        batch["extent"] = torch.tensor([[height, width, 1.0]]).repeat(SAMPLES, 1)
    result = augment(batch, "resized_crop", *size, *scale, *ratio)
    for i, draws in enumerate(result["draws"]):
        image, labels = batch["input"][i, :, :height, :width], batch["target"][i, None]
        with drawing_box(draws):
            box = transforms.RandomResizedCrop.get_params(image, scale, ratio)
        crop = transforms.functional.resized_crop
        torch.testing.assert_close(result["input"][i], crop(image, *box, size), atol=1e-5, rtol=0)
        # Where a centre lies on the border of two pixels, either is as near.
        top, left, rows, columns = box
        clear = [
            ((2 * torch.arange(new) + 1) * old) % (2 * new) != 0 for new, old in zip(size, (rows, columns), strict=True)
        ]
        nearest = crop(labels, *box, size, transforms.InterpolationMode.NEAREST_EXACT)[0]
        assert result["target"][i][clear[0]][:, clear[1]].equal(nearest[clear[0]][:, clear[1]]), (top, left)


def test_a_crop_of_stretched_pixels_has_the_true_ratio(augment):
    ramps = torch.stack(torch.meshgrid(torch.arange(200.0), torch.arange(200.0), indexing="ij")).repeat(8, 1, 1, 1)
    batch = {"input": ramps, "extent": torch.tensor([[200, 200, 2.0]]).repeat(8, 1)}
    result = augment(batch, "resized_crop", 200, 200, 0.2, 0.4, 1, 1)["input"].flatten(2)
    height, width = (result.amax(2) - result.amin(2) + 1).T
    torch.testing.assert_close(height, 2 * width, atol=2, rtol=0)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("amounts", [(0.4, 0.4, 0.4, 0), (1.2, 0.3, 0.8, 0.5), (0, 0, 0, 0.1)])
def test_colour_jitter_matches_torchvision(augment, transforms, amounts, channels):
    batch = images(channels)
    batch[:, :, 0] = batch[:, :1, 0]  # Grey has no hue.
    result = augment({"input": batch}, "jitter", *amounts)
    for image, ours, draws in zip(batch, result["input"], result["draws"], strict=True):
        factors = [draw for draw, amount in zip(draws[4:8].tolist(), amounts, strict=True) if amount > 0]
        with drawing(factors, order=draws[:4].argsort()):
            expected = transforms.ColorJitter(*amounts)(image)
        torch.testing.assert_close(ours, expected, atol=1e-5, rtol=0)


def test_erasing_matches_torchvision(augment, transforms):
    result = augment({"input": images()}, "erase", 0.7)
    assert 30 < (result["input"] != images()).flatten(1).any(1).sum() < 60
    for image, ours, draws in zip(images(), result["input"], result["draws"], strict=True):
        with drawing_box(draws[1:]), mock.patch.object(torch, "rand", return_value=draws[0]):
            expected = transforms.RandomErasing(0.7)(image)
        assert ours.equal(expected)


@pytest.mark.parametrize(("mixup", "cutmix", "probability"), [(0.2, 0, 1), (0, 1, 1), (0.8, 1, 0.7), (8, 3, 1)])
def test_mixing_matches_timm(augment, mixup, cutmix, probability):
    import_timm()
    labels = torch.arange(SAMPLES) % 5
    result = augment({"input": images(), "target": labels}, "mix", mixup, cutmix, probability, 5)
    draws = result["draws"].double().numpy()
    both = mixup > 0 and cutmix > 0
    cuts = draws[:, 1] < 0.5 if both else np.full(SAMPLES, cutmix > 0)
    centres = iter(draws[cuts & (draws[:, 0] < probability), 3:5].flatten())
    mixer = importlib.import_module("timm.data").Mixup(
        mixup, cutmix, prob=probability, mode="elem", label_smoothing=0, num_classes=5
    )
    with mock.patch.multiple(
        np.random,
        rand=mock.Mock(side_effect=[draws[:, 1], draws[:, 0]] if both else [draws[:, 0]]),
        beta=lambda a, b, size: beta.ppf(draws[:, 2], a, b),
        randint=lambda low, high, size: int(high * next(centres)),
    ):
        inputs, targets = mixer(images(), labels)
    # The shares are interpolated in a table of quantiles.
    torch.testing.assert_close(result["input"], inputs, atol=1e-4, rtol=0)
    torch.testing.assert_close(result["target"], targets, atol=1e-4, rtol=0)


@pytest.mark.parametrize("weights", [None, {"0": 1, "1": 3, "2": 2}])
def test_label_smoothing_matches_pytorch(train, tmp_path, weights):
    inputs, labels = images()[:60, 0, 0], torch.arange(60) % 3
    np.save(tmp_path / "x.npy", inputs)
    np.save(tmp_path / "y.npy", labels)
    files = {"input": "x.npy", "target": "y.npy"}
    config = {
        "data": {"type": "npy", **files, "validation": files},
        "model": {"type": "mlp", "hidden": []},
        "loss": {"type": "cross_entropy", "label_smoothing": 0.2},
        "classes": {"weights": weights},
    }
    run = train(config)
    bias, weight = sorted(load_file(run / "model.safetensors").values(), key=torch.Tensor.dim)
    by_class = weights and torch.tensor([0.5, 1.5, 1])
    losses = torch.nn.functional.cross_entropy(
        inputs @ weight.T + bias, labels, by_class, reduction="none", label_smoothing=0.2
    )
    assert json.loads((run / "summary.json").read_text())["metrics"]["val/loss"] == pytest.approx(losses.mean(), 1e-5)


def test_a_resized_crop_trains_on_the_edges(train, tmp_path):
    """The class shows only outside the central square, so the loss can fall only if crops reach there."""
    for i in range(40):
        pixels = np.full((12, 36, 3), 128, np.uint8)
        pixels[:, :10] = pixels[:, -10:] = 255 * (i % 2)
        (tmp_path / "d" / str(i % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "d" / str(i % 2) / f"{i}.webp", lossless=True)

    def loss(crops):
        data = {
            "type": "image_folder",
            "path": "d",
            "size": 12,
            "augment": {"resized_crop": crops},
            "mean": [0.5],
            "deviation": [0.25],
        }
        run = train({"data": data, "model": "mlp", "train": {"epochs": 30, "select": "last"}}, out=f"run-{crops}")
        return json.loads((run / "summary.json").read_text())["metrics"]["train/loss"]

    assert loss(False) > 0.68
    assert loss(True) < 0.4
