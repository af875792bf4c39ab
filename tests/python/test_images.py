"""Images are what Pillow makes of them, and mapped arrays what NumPy saved."""

import io
import json
import os
import subprocess

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image, ImageOps
from safetensors.numpy import load_file


@pytest.fixture
def dump(tmp_path, binaries):
    def run(*arguments):
        command = [binaries / "dump_data", "out.safetensors", *map(str, arguments)]
        env = {**os.environ, "KINDLING_CACHE": str(tmp_path / "cache")}
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=env, timeout=600)
        if result.returncode != 0:
            raise ValueError(result.stderr)
        return load_file(tmp_path / "out.safetensors")["input"]

    return run


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images" / "class").mkdir(parents=True)
    return tmp_path / "images" / "class"


def noise(width, height, mode):
    values = np.random.default_rng(width).integers(0, 256, (height, width, 4), dtype=np.uint8)
    if mode == "P":
        return Image.fromarray(values).quantize(50)
    if mode == "CMYK":
        return Image.frombytes(mode, (width, height), values.tobytes())
    return Image.fromarray(values).convert(mode)


def by_pillow(path, channels, size, resize):
    image = ImageOps.exif_transpose(Image.open(path))
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    image = image.convert("L" if channels == 1 else "RGB")
    width, height = (side * resize // min(image.size) for side in image.size)
    left, top = round((width - size) / 2), round((height - size) / 2)
    image = image.resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + size, top + size))
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


@pytest.mark.parametrize(("channels", "size", "resize"), [(3, 45, 45), (1, 45, 45), (3, 16, 19), (1, 64, 70)])
def test_images_match_pillow(dump, folder, channels, size, resize):
    for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]:
        noise(62, 45, mode).save(folder / f"{mode}.png")
    for mode in ["L", "RGB", "CMYK"]:
        noise(45, 73, mode).save(folder / f"{mode}.jpg")
        noise(45, 74, mode).save(folder / f"{mode}-progressive.JPEG", progressive=True)
    for mode in ["RGB", "RGBA"]:
        noise(47, 45, mode).save(folder / f"{mode}.webp")
        noise(48, 45, mode).save(folder / f"{mode}-lossless.WEBP", lossless=True)
    noise(49, 45, "RGB").save(folder / "animated.webp", save_all=True, append_images=[noise(49, 45, "L")])
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[0x0112] = orientation
        noise(60, 45, "RGB").save(folder / f"turned-{orientation}.jpg", exif=exif)
        noise(60, 45, "RGB").save(folder / f"turned-{orientation}.webp", exif=exif)

    images = dump("images", "images", channels, size, resize)
    for path, image in zip(sorted(folder.iterdir()), images, strict=True):
        difference = np.abs(image.astype(int) - by_pillow(path, channels, size, resize))
        # The two resize in fixed point of different precision.
        assert difference.max() <= (0 if resize == 45 else 2), path.name
        assert difference.mean() < 0.1, path.name


@pytest.mark.parametrize("size", [16, 45, 64])
def test_images_of_16_bits_match_pillow(dump, folder, size):
    pixels = np.random.default_rng(0).integers(0, 65536, (45, 45), dtype=np.uint16)
    Image.fromarray(pixels).save(folder / "deep.png")
    expected = Image.fromarray(pixels.astype(np.float32)).resize((size, size), Image.Resampling.BICUBIC)
    np.testing.assert_allclose(dump("images", "images", 1, size, size)[0, 0], np.clip(expected, 0, 65535), atol=1)


def test_a_run_on_16_bits_learns_a_faint_signal_and_exports_it(train, binaries, tmp_path):
    levels = np.repeat([1100, 1030], 40)[:, None, None]
    pixels = (levels + np.random.default_rng(0).integers(0, 40, (80, 8, 8))).astype(np.uint16)
    for i, image in enumerate(pixels):
        (tmp_path / "d" / str(i // 40)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "d" / str(i // 40) / f"{i:02}.png")
    data = {
        "type": "image_folder",
        "path": "d",
        "channels": 1,
        "augment": {"flip": True},
        "mean": [0.016],
        "deviation": [0.001],
    }
    train({"threads": 1, "data": data, "model": "mlp", "train": {"epochs": 3, "batch_size": 8}})

    def kindling(*arguments):
        return subprocess.run([binaries / "kindling", *arguments], cwd=tmp_path, capture_output=True, check=True).stdout

    assert json.loads(kindling("eval", "run", "d"))["accuracy"] == 1
    expected = pd.read_csv(io.BytesIO(kindling("predict", "run", "d")))[["probability_0", "probability_1"]]
    kindling("export", "run", "--out", "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (actual,) = session.run(["probabilities"], {"input": pixels[:, None].astype(np.int32)})
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("progressive", [False, True])
def test_truncated_jpeg_is_named(dump, folder, progressive):
    path = folder / "cut.jpg"
    noise(64, 64, "RGB").save(path, progressive=progressive)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ValueError, match=r"cut\.jpg: the JPEG is truncated"):
        dump("images", "images", 3, 8, 8)


def test_truncated_webp_is_named(dump, folder):
    noise(64, 64, "RGB").save(folder / "cut.webp")
    (folder / "cut.webp").write_bytes((folder / "cut.webp").read_bytes()[:-200])
    with pytest.raises(ValueError, match=r"cut\.webp: the WebP is damaged or truncated"):
        dump("images", "images", 3, 8, 8)


def test_whole_images_keep_their_edges(dump, folder, tmp_path):
    small, wide = noise(30, 20, "RGB"), noise(160, 35, "RGB")
    small.save(folder / "a.png")
    wide.save(folder / "b.png")
    images = dump("whole", "images", 3, 28, 28).transpose(0, 2, 3, 1)
    assert images.shape == (2, 35, 40, 3)
    np.testing.assert_array_equal(images[0, :20, :30], small)
    np.testing.assert_allclose(images[1].astype(int), wide.resize((40, 35), Image.Resampling.BICUBIC), atol=2)
    np.testing.assert_array_equal(load_file(tmp_path / "out.safetensors")["extent"], [[20, 30, 1], [35, 40, 4]])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "dtype", ["?", "u1", "i1", ">u2", "<i2", "<u4", ">i4", "<u8", "<i8", "<f2", ">f4", "<f4", ">f8"]
)
def test_mapped_npy_matches_numpy(dump, tmp_path, dtype, order):
    values = (np.random.default_rng(0).integers(0, 240, (5, 3, 4)) // 30 * 12.5).astype(dtype, order=order)
    np.save(tmp_path / "x.npy", values)
    np.save(tmp_path / "y.npy", np.arange(5))
    np.testing.assert_array_equal(dump("npy", "x.npy", "y.npy"), values)
