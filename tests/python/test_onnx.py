"""kindling export: ONNX's checker must accept the file, and ONNX Runtime must agree with kindling predict."""

import io
import json
import shutil
import subprocess

import kindling
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from architectures import ARCHITECTURES
from conftest import ROOT
from PIL import Image
from safetensors.torch import save_file
from tokenizers import Tokenizer
from torch import nn

FIXTURES = ROOT / "tests" / "fixtures"
ROWS = 1000
BRIEF = {"device": "cpu", "train": {"epochs": 2}}


class Exported:
    def __init__(self, command, run):
        self.command, self.run = command, run
        subprocess.run([command, "export", run, "--out", run.parent / "model.onnx"], check=True)
        onnx.checker.check_model(run.parent / "model.onnx", full_check=True)
        self.session = onnxruntime.InferenceSession(run.parent / "model.onnx")
        self.metadata = self.session.get_modelmeta().custom_metadata_map
        self.types = {each.name: each.type for each in self.session.get_inputs()}

    def check(self, path, feed):
        """Compares with what predict makes of the file, for all its rows at once and for the first alone."""
        text = subprocess.check_output([self.command, "predict", self.run, path]).decode()
        expected = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)
        predictions, probabilities = (expected.filter(regex=f"^{name}") for name in ("prediction", "probability"))
        for rows in (len(expected), 1):
            outputs = self.session.run(None, {name: feed[name][:rows] for name in self.types})
            found = outputs[0].reshape(rows, -1)
            assert len(outputs) == (1 if probabilities.empty else 2)
            assert outputs[0].ndim == (1 if predictions.shape[1] == 1 else 2)
            if found.dtype == np.float64:
                assert_close(found, predictions.to_numpy(float))
            else:
                assert (found.astype(str) == predictions[:rows].replace("", "-1").to_numpy()).all()
            if not probabilities.empty:
                assert_close(outputs[1], probabilities.to_numpy(float))

    def check_table(self, path, **options):
        self.check(
            path, kindling.inputs_for(self.session, pd.read_csv(path, dtype=str, keep_default_na=False, **options))
        )


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected[: len(found)], rtol=0, atol=1e-4 * np.abs(expected).max())


@pytest.fixture
def export(binaries):
    return lambda run: Exported(binaries / "kindling", run)


def random_table(seed, reach):
    """With a reach above 1, it has values and categories beyond those of training."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "size (m²)": random.lognormal(3, reach, ROWS),
            "rooms": random.integers(2 - reach, 5 * reach, ROWS).astype(float),
            "lift": random.choice([1, np.nan] + [0] * (reach - 1), ROWS),
            "colour": random.choice(["red", "blue", "", "NA"] + ["mauve"] * (reach - 1), ROWS),
            "floor": random.choice(["1", "2", "3"] + ["2.0", "9", ""] * (reach - 1), ROWS),
            "garden": random.choice(["True", "False"] + ["true", "FALSE"] * (reach - 1), ROWS),
            "sold": pd.to_datetime(random.integers(-(10**9) * (reach - 1), 2 * 10**9 * reach, ROWS), unit="s"),
        }
    )
    table["price"] = 1e5 + 900 * table["size (m²)"] + 2e4 * (table.colour == "red") + 1e3 * table.sold.dt.month
    table["tax"] = table.rooms * 3 + random.normal(size=ROWS)
    table["grade"] = np.array(["low", "mid", "hög"])[table.rooms.astype(int) % 3]
    table["big"], table["red"] = (table.rooms > 2).astype(int), (table.colour == "red").astype(int)
    for name in ("size (m²)", "sold"):
        table.loc[random.random(ROWS) < 0.1, name] = None
    return table


@pytest.mark.parametrize("model", ["mlp", "tabular"])
@pytest.mark.parametrize(
    "target, more",
    [
        ("price", {}),
        (["price", "tax"], {}),
        ("grade", {}),
        ("big", {"classes": {"threshold": 0.3, "positive": 0}}),
        ("big", {"loss": "bce"}),
        (["big", "red"], {}),
    ],
)
def test_a_table_goes_in_as_its_raw_columns(model, target, more, tmp_path, train, export):
    random_table(0, reach=1).to_csv(tmp_path / "old.csv", index=False)
    random_table(1, reach=2).to_csv(tmp_path / "new.csv", index=False)
    features = ["size (m²)", "rooms", "lift", "colour", "floor", "garden"] + ["sold"] * (model == "tabular")
    data = {"type": "csv", "path": "old.csv", "target": target, "features": features, "categorical": "floor"}
    exported = export(train(BRIEF | {"data": data, "model": model} | more))
    texts = ("colour", "floor", "garden")
    assert exported.types == {name: "tensor(string)" if name in texts else "tensor(double)" for name in features}
    assert ("seconds since 1970" in exported.metadata.get("input sold", "")) == (model == "tabular")
    if target == "grade":
        assert json.loads(exported.metadata["classes"]) == ["hög", "low", "mid"]
    exported.check_table(tmp_path / "new.csv")
    # Without inputs_for, as a program in another language would feed it.
    cells = pd.read_csv(tmp_path / "new.csv", dtype=str, keep_default_na=False)
    feed = {name: cells[name].to_numpy(object) for name in texts}
    feed |= {name: pd.to_numeric(cells[name]).to_numpy(float) for name in features[:3]}
    feed["sold"] = (pd.to_datetime(cells.sold) - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    exported.check(tmp_path / "new.csv", feed)


def test_dates_at_the_borders_of_months_and_years(tmp_path, train, export):
    random_table(0, reach=1).to_csv(tmp_path / "old.csv", index=False)
    firsts = pd.date_range("1890-01-01", "2110-01-01", freq="MS")
    pd.DataFrame({"sold": firsts.append(firsts - pd.Timedelta(seconds=1))}).to_csv(tmp_path / "new.csv", index=False)
    data = {"type": "csv", "path": "old.csv", "target": "tax", "features": "sold"}
    export(train(BRIEF | {"data": data, "model": "tabular"})).check_table(tmp_path / "new.csv")


def test_a_column_with_the_name_of_an_output(tmp_path, train, export):
    (tmp_path / "old.csv").write_text("prediction,y\n" + "".join(f"{i},{i % 7}\n" for i in range(50)))
    exported = export(train(BRIEF | {"data": {"type": "csv", "path": "old.csv", "target": "y"}, "model": "mlp"}))
    exported.check(tmp_path / "old.csv", {"prediction_input": np.arange(50.0)})
    exported.check_table(tmp_path / "old.csv")


@pytest.mark.parametrize("model", ["mlp", "tabular"])
def test_a_number_in_missing_is_a_blank_in_the_file(model, tmp_path, train, export):
    x = np.array([[-999, 99.5][i % 2] if i % 5 == 0 else i % 90 for i in range(300)])
    pd.DataFrame({"x": x, "y": np.where(np.arange(300) % 5 == 0, 200, x)}).to_csv(tmp_path / "old.csv", index=False)
    data = {"type": "csv", "path": "old.csv", "target": "y", "missing": ["-999", "99.5", "1%", "002"]}
    export(train(BRIEF | {"data": data, "model": model})).check(tmp_path / "old.csv", {"x": x})


def test_a_recommender_takes_unseen_users(tmp_path, train, export):
    ratings = pd.read_csv(ROOT / "configs" / "data" / "ratings.csv", dtype=str)
    ratings.to_csv(tmp_path / "old.csv", index=False)
    ratings.loc[::7, "user"], ratings.loc[::11, "film"] = "stranger", ""
    ratings[:ROWS].to_csv(tmp_path / "new.csv", index=False)
    data = {"type": "csv", "path": "old.csv", "user": "user", "item": "film", "target": "rating"}
    export(train(BRIEF | {"data": data, "model": "recommender"})).check_table(tmp_path / "new.csv")


@pytest.mark.parametrize("model", ["mlp", "cnn", {"type": "resnet", "depth": 18}, {"type": "resnet", "depth": 50}])
def test_arrays_of_images_are_normalized_in_the_graph(model, tmp_path, train, export):
    random = np.random.default_rng(0)
    for name, rows in (("x", 40), ("new", ROWS)):
        np.save(tmp_path / f"{name}.npy", random.random((rows, 3, 8, 8), np.float32))
    np.save(tmp_path / "y.npy", np.arange(40) % 4)
    data = {"type": "npy", "input": "x.npy", "target": "y.npy", "normalize": "imagenet", "augment": {"flip": True}}
    exported = export(train(BRIEF | {"data": data, "model": model}))
    exported.check(tmp_path / "new.npy", {"input": np.load(tmp_path / "new.npy")})


def test_an_image_folder_takes_bytes(tmp_path, train, export):
    pixels = np.random.default_rng(0).integers(256, size=(20, 8, 8, 3), dtype=np.uint8)
    for i, image in enumerate(pixels):
        (tmp_path / "images" / "ab"[i // 10]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "images" / "ab"[i // 10] / f"{i:02}.png")
    exported = export(train(BRIEF | {"data": {"type": "image_folder", "path": "images"}, "model": "cnn"}))
    exported.check(tmp_path / "images", {"input": pixels.transpose(0, 3, 1, 2)})


@pytest.mark.parametrize("name", ["cnn", "recommender", "torchscript", "interrupted", "windows_table"])
def test_a_run_of_release_0_1_0(name, tmp_path, export):
    shutil.copytree(FIXTURES / "release_0_1_0" / name, tmp_path, dirs_exist_ok=True)
    exported = export(tmp_path / "run")
    if (tmp_path / "new.npy").exists():
        samples = np.load(tmp_path / "new.npy")
        samples = np.resize(samples, (ROWS, *samples.shape[1:]))
        np.save(tmp_path / "new.npy", samples)
        is_float = exported.types["input"] == "tensor(float)"
        exported.check(tmp_path / "new.npy", {"input": samples.astype(np.float32) if is_float else samples})
    else:
        header, *rows = (tmp_path / "new.csv").read_bytes().splitlines(keepends=True)
        (tmp_path / "new.csv").write_bytes(header + b"".join((rows * ROWS)[:ROWS]))
        # That release has garbled the name of the sheet's second column.
        names = {"names": [*exported.types, "answer"], "header": 0} if name == "windows_table" else {}
        exported.check_table(tmp_path / "new.csv", encoding="cp1252", **names)


def test_text_goes_in_as_token_ids(tmp_path, export):
    shutil.copytree(FIXTURES / "exported" / "text_run", tmp_path / "run")
    settings = json.loads((tmp_path / "run" / "preprocessing.json").read_text())["fitted"]
    tokenizer = Tokenizer.from_str(json.dumps(json.loads(settings["tokenizer"]) | {"added_tokens": []}))
    tokenizer.enable_padding(length=settings["max_length"])
    texts = ["good film", "very bad films", "a"]
    pd.DataFrame({settings["text_column"]: texts}).to_csv(tmp_path / "new.csv", index=False)
    rows = tokenizer.encode_batch(texts)
    feed = {"input": np.array([row.ids for row in rows]), "attention_mask": np.array([r.attention_mask for r in rows])}
    export(tmp_path / "run").check(tmp_path / "new.csv", feed)


@pytest.fixture
def train_exported(tmp_path, train):
    def run(model, inputs, target=None):
        kindling.export(model, {name: tensor[:2] for name, tensor in inputs.items()}, tmp_path / "net.pt2")
        tensors = inputs if target is None else inputs | {"target": target}
        save_file({name: tensor.clone() for name, tensor in tensors.items()}, tmp_path / "data.safetensors")
        data = {"type": "safetensors", "path": "data.safetensors", "validation": 0}
        data["target"] = "labels" if target is None else "target"
        handlers = [{"type": "checkpoint", "enabled": False}]
        model = {"type": "exported", "path": "net.pt2"}
        return train({"data": data, "model": model, "train": {"iterations": 1}, "device": "cpu", "handlers": handlers})

    return run


@pytest.mark.parametrize("name", [name for name in ARCHITECTURES if name != "distilgpt2"])
def test_exported_architectures(name, tmp_path, train_exported, export):
    make, batch_of = ARCHITECTURES[name]
    torch.manual_seed(0)
    exported = export(train_exported(make(), *batch_of(12, 6)))
    inputs = batch_of(ROWS if name in ("mlp", "lstm", "llama") else 20, 6)[0]
    inputs.pop("labels", None)
    save_file(inputs, tmp_path / "new.safetensors")
    feed = {key if len(inputs) > 1 or name == "llama" else "input": each.numpy() for key, each in inputs.items()}
    exported.check(tmp_path / "new.safetensors", feed)


class Formulas(nn.Module):
    """Returns side by side what each function makes of images [samples, 4, 6, 6]."""

    def __init__(self, *functions):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(()))
        self.layers = nn.ModuleList(each for each in functions if isinstance(each, nn.Module))
        self.functions = functions

    def forward(self, x):
        return torch.cat([each(x * self.weight).flatten(1).float() for each in self.functions], 1)


class LastState(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        steps, state = self.layer(x[:, 0].transpose(0, 1))
        return torch.cat([steps[-1], *(state[0] if isinstance(state, tuple) else state)], 1)


def formulas():
    mask = torch.rand(6, 6) > 0.4
    mask[2] = False
    attend = F.scaled_dot_product_attention
    return [
        *(F.silu, F.mish, F.selu, F.relu6, F.hardswish, F.hardsigmoid, F.logsigmoid, F.leaky_relu, F.normalize),
        *(torch.erf, torch.floor, torch.ceil, torch.sign, torch.expm1, torch.square, torch.tril, torch.cos),
        *(nn.GELU("tanh"), nn.ELU(0.5), nn.Softplus(2), nn.PReLU(4), nn.LogSoftmax(1), nn.Softmax(-1)),
        *(nn.GroupNorm(2, 4), nn.InstanceNorm2d(4, affine=True), nn.RMSNorm(6), nn.LayerNorm([6, 6], bias=False)),
        nn.Conv2d(4, 4, 3, stride=2, padding=2, dilation=2, groups=2, padding_mode="reflect"),
        nn.Conv2d(4, 2, 3, padding="same"),
        nn.ConvTranspose2d(4, 2, 3, stride=2, padding=1, output_padding=1),
        nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 2, 3), nn.MaxPool1d(2), nn.AdaptiveAvgPool1d(1)),
        *(nn.MaxPool2d(3, 2, ceil_mode=True), nn.AvgPool2d(3, 2, 1), nn.AdaptiveMaxPool2d(2), nn.AdaptiveAvgPool2d(3)),
        *(nn.AvgPool2d(3, 2, ceil_mode=True), nn.MaxPool2d(2, 3, 1, ceil_mode=True), nn.AdaptiveAvgPool2d((4, 5))),
        *(nn.Upsample(scale_factor=2), nn.Upsample(9, mode="bilinear"), nn.UpsamplingBilinear2d(4)),
        *(nn.ReplicationPad2d((1, 2, 0, 1)), nn.ConstantPad2d((0, 1, 2, 0), 3)),
        nn.Sequential(nn.Flatten(1, 2), nn.TransformerEncoderLayer(6, 2, 8, batch_first=True)),
        *(LastState(nn.GRU(6, 3, 2, bidirectional=True)), LastState(nn.LSTM(6, 3, 2, bias=False))),
        lambda x: (1 - x.abs().log1p()).add(x, alpha=2) / (x * x + 1).rsqrt() + 2**x,
        lambda x: x.div(0.7, rounding_mode="floor") + x.div(0.7, rounding_mode="trunc") + x % 0.7,
        lambda x: (x * 3).long() // 2 + (x * 3).long() % 2 + (x * 3).long() // 0.1 + ((x > 0) + (x > 1)),
        lambda x: torch.where((x > 0) & ~(x >= 1) | (x[:, :1] < x), x, 2.0).clamp(-0.5, 1.5),
        lambda x: torch.max(x, x.mean((2, 3), keepdim=True)) + torch.minimum(x, x.transpose(2, 3)),
        lambda x: torch.stack([*x.min(1), x.argmax(1), (x > 1).any(1), (x > -1).all(1), x.prod(1)], 1),
        lambda x: torch.stack([x.var(1), x.std(1, unbiased=False), x.logsumexp(1), x.norm(p=1, dim=1)], -1),
        lambda x: x.cumsum(-1)[:, 1:, ::2, -3:-1].repeat(1, 2, 1, 1),
        lambda x: torch.cat([x.chunk(3, 2)[1], x.split([1, 5], 2)[1], x.unbind(2)[4][:, :, None]], 2),
        lambda x: x[torch.arange(x.shape[0]), x[:, :, 0, 0].argmax(1)] + x[:, [3]][:, 0],
        lambda x: x.gather(1, x.argmin(1, keepdim=True)) + torch.ones(x.shape[0], 1, 1, 6),
        lambda x: torch.einsum("ncij,ndij->ncd", x, x) / 6,
        lambda x: attend(x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True) + attend(x, x, x, mask, scale=0.2),
    ]


def test_the_layers_of_an_exported_model_agree_with_pytorch(train_exported, export):
    torch.manual_seed(0)
    model = Formulas(*formulas()).eval()
    x = torch.randn(5, 4, 6, 6)
    run = train_exported(model, {"x": x}, model(x).detach())
    save_file({name: tensor.clone() for name, tensor in model.state_dict().items()}, run / "model.safetensors")
    found = torch.from_numpy(export(run).session.run(None, {"input": x.numpy()})[0]).float()
    expected = [each(x).flatten(1).float() for each in model.functions]
    for place, (one, other) in enumerate(zip(found.split([e.shape[1] for e in expected], 1), expected, strict=True)):
        assert torch.allclose(one, other, atol=2e-5), f"formula {place}"


class Narrow(nn.Module):
    def __init__(self, dtype):
        super().__init__()
        self.layers = nn.Sequential(nn.Embedding(9, 8), nn.LayerNorm(8), nn.GELU(), nn.Flatten(), nn.Linear(24, 2))
        self.layers.to(dtype)

    def forward(self, x):
        return self.layers(x)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_weights_of_16_bits(dtype, tmp_path, train_exported, export):
    torch.manual_seed(0)
    ids = torch.randint(9, (8, 3))
    exported = export(train_exported(Narrow(dtype), {"x": ids}, torch.arange(8) % 2))
    save_file({"x": ids}, tmp_path / "new.safetensors")
    exported.check(tmp_path / "new.safetensors", {"input": ids.numpy()})


def written_in_part(x):
    x[:, 0] += 1
    return x


@pytest.mark.parametrize(
    "function, words",
    [
        (lambda x: x.sort(1)[0].lgamma(), "the operator aten::lgamma, the operator aten::sort"),
        (lambda x: x.norm(p=3, dim=1), "of order 3"),
        (written_in_part, "in place on a view"),
        (lambda x: x + torch.rand(6), "draw no random numbers"),
    ],
)
def test_what_has_no_translation_is_named(function, words, tmp_path, train_exported, binaries):
    model, x = Formulas(function), torch.rand(4, 4, 6, 6) + 1
    run = train_exported(model, {"x": x}, model(x).detach())
    result = subprocess.run([binaries / "kindling", "export", run], capture_output=True, text=True)
    assert result.returncode == 2 and words in result.stderr, result.stderr
    assert not (run / "model.onnx").exists()
