"""ONNX Runtime against LibTorch, for each translated operator with drawn sizes, dtypes and options.

KINDLING_DRAWS sets the number of draws of each formula, for a longer search.
"""

import math
import os
import random
import subprocess
import warnings

import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import nn

aten = torch.ops.aten
DRAWS = int(os.environ.get("KINDLING_DRAWS", 20))
ROWS = 4
FLOATS = [torch.float32, torch.float64, torch.bfloat16, torch.float16, torch.float32]
DTYPES = [torch.float32, torch.int64, torch.bool, *FLOATS[1:4], torch.uint8, torch.int32, torch.int8, torch.int16]
NUMBERS = [0.1, 0.3, -0.7, 1.0, 2.5, 1, 2, -3, 7]


class Draw(random.Random):
    """A formula gets a fresh one at each call, and so draws the same again."""

    def __init__(self, seed, dtype, ranks, longest):
        super().__init__(seed)
        self.dtype = dtype
        self.shape = [ROWS, *(self.randint(1, longest if i else 6) for i in range(self.choice(ranks) - 1))]
        self.rank = len(self.shape)

    def one(self, *options):
        return self.choice(options)

    def flag(self):
        return self.one(False, True)

    def each(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def dim(self):
        return self.randrange(1, self.rank) - self.one(0, self.rank)

    def dims(self):
        return [
            each - self.one(0, self.rank) for each in self.sample(range(1, self.rank), self.randrange(1, self.rank))
        ]

    def tensor(self, *shape, dtype=None, extremes=()):
        """It has ties, zeros and round numbers."""
        dtype = dtype or self.dtype

        def value():
            if not dtype.is_floating_point:
                return self.flag() if dtype == torch.bool else self.randint(-9 if dtype.is_signed else 0, 9)
            return self.gauss(0, 2) if self.random() < 0.6 else self.one(0, *NUMBERS, *extremes)

        return torch.tensor([value() for _ in range(math.prod(shape))], dtype=dtype).view(shape)

    def maybe(self, *shape):
        return self.tensor(*shape) if self.flag() else None

    def partner(self, dtype=None):
        """A tensor that broadcasts to a sample."""
        shape = [self.one(1, size, size) for size in self.shape[self.randint(1, self.rank) :]]
        return self.tensor(*shape, dtype=dtype or self.one(self.dtype, self.dtype, self.choice(DTYPES)))

    def other(self):
        return self.choice(NUMBERS) if self.flag() else self.partner()

    def divisor(self):
        # Saved as TorchScript, a fraction would turn integers into float64.
        return self.other() if self.dtype.is_floating_point else self.one(2, -3, self.partner())

    def places(self, size, *shape, low=0):
        return torch.tensor(self.each(math.prod(shape), low, size - 1)).view(shape)


def in_place(name):
    return lambda x, d: getattr(x.clone(), name + "_")(d.other())


def on_x(name, *arguments):
    return lambda x, d: getattr(aten, name)(x, *(each(d) for each in arguments))


def reduction(name):
    return lambda x, d: getattr(aten, name)(x, d.dims(), keepdim=d.flag())


def extreme(name, result):
    return lambda x, d: getattr(x, name)(d.dim(), d.flag())[result]


def pooling(name):
    def formula(x, d):
        count = int(name.split("pool")[1][0])
        if "adaptive" in name:
            result = getattr(aten, name)(x, [d.one(1, d.randint(1, size + 2)) for size in d.shape[-count:]])
        else:
            sizes = d.each(count, 1, 4)
            arguments = [sizes, d.one([], d.each(count, 1, 4)), [d.randint(0, size // 2) for size in sizes]]
            if "max" in name:
                arguments += [d.each(count, 1, d.one(1, 3)), d.flag()]
            else:
                arguments += [d.flag(), d.flag(), *[d.one(None, None, 3)] * (count > 1)]
            result = getattr(aten, name)(x, *arguments)
        return result[0] if isinstance(result, tuple) else result

    return formula


def resizing(mode):
    def formula(x, d):
        options = {"mode": mode, "align_corners": d.flag() if "linear" in mode else None}
        if d.flag():
            return F.interpolate(x, [d.one(1, *d.each(3, 1, 150 // (d.rank - 2) ** 2)) for _ in d.shape[2:]], **options)
        factors = [d.one(0.3, 0.5, 0.7, 1.0, 1.1, 1.5, 2.0, 3.0, 1 / 3) for _ in d.shape[2:]]
        return F.interpolate(x, scale_factor=factors, recompute_scale_factor=False, **options)

    return formula


def convolution(x, d):
    count, channels, transposed = d.rank - 2, d.shape[1], d.flag()
    groups = d.choice([each for each in range(1, channels + 1) if channels % each == 0])
    outputs = groups * d.randint(1, 3)
    sides = (channels, outputs // groups) if transposed else (outputs, channels // groups)
    strides, dilations = d.each(count, 1, 3), d.each(count, 1, 3)
    added = [d.randrange(max(pair)) * transposed for pair in zip(strides, dilations, strict=True)]
    weight = d.tensor(*sides, *d.each(count, 1, 3))
    arguments = (x, weight, d.maybe(outputs), strides, d.each(count, 0, 2), dilations, transposed, added, groups)
    return aten.convolution(*arguments) if d.flag() else aten._convolution(*arguments, False, False, True, True)


def same_convolution(x, d):
    return F.conv2d(x, d.tensor(2, d.shape[1], *d.each(2, 1, 4)), padding="same", dilation=d.each(2, 1, 2))


def statistics(d):
    channels = d.shape[1]
    variance = torch.tensor([d.uniform(0.1, 3) for _ in range(channels)], dtype=d.dtype)
    return d.maybe(channels), d.maybe(channels), d.tensor(channels), variance


def normalization(name):
    def formula(x, d):
        shape = d.shape[d.randrange(1, d.rank) :]
        if name == "rms_norm":
            return F.rms_norm(x * d.one(1, 1e-4), shape, d.maybe(*shape), d.one(None, 1e-3))
        arguments = (x, shape, d.maybe(*shape), d.maybe(*shape), d.one(1e-2, 0.1))
        return aten.layer_norm(*arguments) if name == "layer_norm" else aten.native_layer_norm(*arguments)[0]

    return formula


def attention(x, d):
    _, heads, length, width = d.shape
    shared, keys = d.one(heads, 1, max(heads // 2, 1)), d.randint(1, 6)
    key = x[:, :shared, :1] + d.tensor(keys, width)
    mask = d.one(None, None, d.tensor(length, keys, dtype=torch.bool), d.tensor(1, keys, extremes=[-math.inf]))
    options = {"is_causal": mask is None and d.flag(), "scale": d.one(None, 0.2), "enable_gqa": shared != heads}
    return F.scaled_dot_product_attention(x, key, key[..., : d.randint(1, width)].cos(), mask, **options)


def recurrence(name, gates):
    def formula(x, d):
        hidden, layers, directions, biased, batch_first = *d.each(2, 1, 3), d.one(1, 2), d.flag(), d.flag()
        weights = []
        for place in range(layers * directions):
            width = d.shape[2] if place < directions else hidden * directions
            shapes = [(gates * hidden, width), (gates * hidden, hidden), *[(gates * hidden,)] * (2 * biased)]
            weights += [d.tensor(*shape) / 8 for shape in shapes]
        state = x[None, :, 0, :1].tanh() * d.tensor(layers * directions, 1, hidden) / 8
        states = [state, state * 2] if name == "lstm" else state
        steps = x if batch_first else x.transpose(0, 1)
        results = getattr(torch, name)(steps, states, weights, biased, layers, 0.0, False, directions == 2, batch_first)
        return d.one(results[0] if batch_first else results[0].transpose(0, 1), results[1].transpose(0, 1))

    return formula


def cut(x, d):
    dim = d.dim()
    size = d.shape[dim]
    first = d.randint(0, size)
    ways = [x.split(d.randint(1, 4), dim), x.split([first, size - first], dim), x.chunk(d.randint(1, 4), dim)]
    parts = list(d.choice(ways))
    return torch.cat(d.sample(parts, len(parts)), dim)


def gathered(x, d):
    dim = d.dim()
    index = d.places(d.shape[dim], 1, *(d.randint(1, size) for size in d.shape[1:]))
    return x.gather(dim, index.expand(x.shape[0], *index.shape[1:]))


def indexed(x, d):
    if d.flag():
        dim = d.randrange(1, d.rank)
        return x[(*[slice(None)] * dim, d.places(d.shape[dim], *d.each(d.randint(1, 2), 1, 3), low=-d.shape[dim]))]
    return x[torch.arange(x.shape[0])[:, None], d.places(d.shape[1], 3, low=-d.shape[1])]


def on_any_dim(formula):
    def with_dim(x, d):
        dim = d.dim()
        return formula(x, d, dim, d.shape[dim])

    return with_dim


def padding(mode):
    return lambda x, d: F.pad(x, d.each(2 * (d.rank - 2), d.one(0, -1), 3), mode)


@torch.jit.script_if_tracing  # A trace would keep the batch size as a constant.
def aliased(x, width: int):
    return torch.ops.aten._reshape_alias(x, [x.size(0), width], [width, 1])


def bound(d):
    return d.one(None, *NUMBERS)


UNARY = """abs ceil cos erf exp expm1 floor log log1p neg reciprocal rsqrt sign sin sqrt tanh sigmoid relu silu mish
    hardswish hardsigmoid log_sigmoid isnan logical_not selu square"""
BINARY = "add sub rsub mul div remainder eq ne lt le gt ge clamp_min clamp_max"
OF_TENSORS = "maximum minimum max min logical_and logical_or logical_xor"
# These also get infinities, NaN, and very large and small numbers.
ELEMENTWISE = {
    **{name: on_x(name) for name in UNARY.split()},
    **{name: on_x(name, Draw.other) for name in BINARY.split()},
    **{name: on_x(name, Draw.partner) for name in OF_TENSORS.split()},
    **{f"{name} in place": in_place(name) for name in ("add", "mul", "div", "lt")},
    "add with alpha": lambda x, d: d.one(torch.add, torch.sub, torch.rsub)(x, d.other(), alpha=d.one(2, -3, 0.5)),
    "div with rounding": lambda x, d: x.div(d.divisor(), rounding_mode=d.one("floor", "trunc")),
    "floor_divide": on_x("floor_divide", Draw.divisor),
    "a quotient that rounds up": lambda x, d: (x > 0).float() // d.one(0.1, 0.2, -0.1),
    "a divisor that varies": lambda x, d: d.one(torch.floor_divide, torch.remainder)(d.partner(), x.clamp(min=0.1)),
    "pow": lambda x, d: d.one(lambda: x ** d.one(0, 1, 2, 3, 0.5, -1.0, 2.5), lambda: d.one(2, 0.5) ** x)(),
    "addcmul": lambda x, d: x.addcmul(d.partner(), d.partner(), value=d.one(1, 2, 0.5)),
    "clamp": lambda x, d: x.clamp(*d.one((bound(d), bound(d)), (d.partner(), d.partner()))),
    "hardtanh": lambda x, d: F.hardtanh(x, *sorted(d.sample(NUMBERS, 2))),
    "gelu": lambda x, d: F.gelu(x.clamp(-1e4, 1e4), approximate=d.one("none", "tanh")),
    "elu": lambda x, d: aten.elu(x, *(d.one(1, 0.5, 2) for _ in range(3))),
    "leaky_relu": lambda x, d: F.leaky_relu(x, d.choice(NUMBERS)),
    "prelu": lambda x, d: F.prelu(x, d.tensor(d.one(1, d.shape[1]))),
    "softplus": lambda x, d: F.softplus(x, d.one(1, 2, 0.5), d.one(20, 1)),
    "masked_fill": lambda x, d: x.masked_fill(d.partner(torch.bool), d.one(*NUMBERS, -math.inf, d.tensor())),
    "where": lambda x, d: torch.where(d.one(x > 0, d.partner(torch.bool)), x, d.other()),
    "bitwise": lambda x, d: ((x > 0) & d.partner(torch.bool) | ~(x < 1)) ^ d.partner(torch.bool),
}
ANY_SHAPE = {
    **{name: reduction(name) for name in ("sum", "mean", "amax", "amin", "any", "all", "logsumexp")},
    **{name: on_x(name, Draw.dim, Draw.flag) for name in ("prod", "argmax", "argmin")},
    **{f"{name} {i}": extreme(name, i) for name in ("max", "min") for i in (0, 1)},
    **{name: on_x(name, Draw.dim) for name in ("softmax", "log_softmax", "cumsum")},
    **{name: on_x(name, Draw.dim, lambda d: False) for name in ("_softmax", "_log_softmax")},
    **{name: on_x(name) for name in ("alias", "clone", "detach", "lift_fresh")},
    "reduction in a dtype": lambda x, d: d.one(torch.sum, torch.mean, torch.softmax)(
        x, d.dim(), dtype=d.choice(FLOATS)
    ),
    "var": lambda x, d: d.one(torch.var, torch.std)(x, d.dims(), correction=d.one(0, 1, 0.5, 2), keepdim=d.flag()),
    "var unbiased": lambda x, d: x.var(d.dim(), d.flag()),
    "norm": lambda x, d: d.one(aten.norm, aten.linalg_vector_norm)(x, d.one(1, 2), d.dims(), d.flag()),
    "to": lambda x, d: d.one(x.abs().to, lambda dtype: aten._to_copy(x.abs(), dtype=dtype))(d.choice(DTYPES)),
    "type_as": lambda x, d: x.abs().type_as(d.partner()),
    "copy": lambda x, d: x.clone().copy_(d.one(x[:, :1] > 0, x.abs().to(d.choice(DTYPES)))),
    "reshape": lambda x, d: x.reshape(-1, *d.shape[:0:-1]).reshape_as(x).view(-1).view_as(x).flatten(1),
    "_unsafe_view": lambda x, d: aten._unsafe_view(x, [-1, math.prod(d.shape[1:])]),
    "squeeze": on_any_dim(lambda x, d, dim, size: x.unflatten(dim, (size, 1)).unsqueeze(1).squeeze(d.one(1, -1))),
    "expand": lambda x, d: x[:, None].expand(-1, 3, *d.shape[1:]) + x[:, None, :1].expand_as(x[:, None]),
    "repeat": lambda x, d: x.repeat(1, *d.each(d.rank - 1, 1, 3)),
    "permute": lambda x, d: x.permute(0, *d.sample(range(1 - d.rank, 0), d.rank - 1)).contiguous(),
    "transpose": lambda x, d: x.transpose(d.dim(), d.dim()).flatten(1).t().contiguous().t(),
    "slice": lambda x, d: aten.slice(x, d.dim(), d.one(None, -9, -2, 0, 1), d.one(None, -1, 2, 99), d.randint(1, 3)),
    "select": on_any_dim(lambda x, d, dim, size: x.select(dim, d.randrange(-size, size))),
    "unbind": lambda x, d: torch.stack(x.unbind(d.dim())[::-1], d.dim()),
    "cut": cut,
    "_reshape_alias": lambda x, d: aliased(x, math.prod(d.shape[1:])),
    "cat": lambda x, d: torch.cat([x, x > 0, x.abs().to(d.choice(DTYPES))], d.dim()),
    "index": indexed,
    "index_select": on_any_dim(lambda x, d, dim, size: x.index_select(dim, d.places(size, *d.one([], [1], [5])))),
    "gather": gathered,
    "embedding": lambda x, d: F.embedding((x > 0).to(d.one(torch.int32, torch.int64)), d.tensor(3, d.randint(1, 4))),
    "constant padding": lambda x, d: F.pad(x, d.each(2 * d.randrange(1, d.rank), -1, 2), value=d.one(0, 1, 2.5)),
    "linear": lambda x, d: F.linear(x, *d.one((d.tensor(3, d.shape[-1]), d.maybe(3)), (d.tensor(d.shape[-1]),))),
    "matmul": lambda x, d: x @ d.tensor(d.shape[-1], *d.each(d.randint(0, 1), 1, 4)),
    "batch_norm": lambda x, d: aten.batch_norm(x, *statistics(d), False, 0.1, d.one(1e-5, 0.1), False),
    "native_batch_norm": lambda x, d: aten.native_batch_norm(x, *statistics(d), False, 0.1, 1e-3)[0],
    "legit_batch_norm": lambda x, d: aten._native_batch_norm_legit_no_training(x, *statistics(d), 0.1, 1e-3)[0],
    "group_norm": lambda x, d: F.group_norm(x, d.one(1, 2, 3), *statistics(d)[:2], d.one(1e-2, 0.1)),
    **{name: normalization(name) for name in ("layer_norm", "native_layer_norm", "rms_norm")},
}


def weighted(name):
    def formula(x, d):
        right = x.transpose(1, 2) if name == "baddbmm" else d.tensor(d.shape[1], d.shape[1])
        bias = d.tensor(d.one(1, d.shape[1]))
        return getattr(torch, name)(bias, x, right, beta=d.one(0, 1, 2), alpha=d.one(1, -2))

    return formula


POOLS = ["max_pool{}d", "max_pool{}d_with_indices", "avg_pool{}d", "adaptive_max_pool{}d", "adaptive_avg_pool{}d"]
# Each formula, with the ranks and the dtypes of its input, and its longest side.
FORMULAS = {
    **{name: (formula, [2, 3, 4], DTYPES, 6) for name, formula in (ELEMENTWISE | ANY_SHAPE).items()},
    **{name.format(n): (pooling(name.format(n)), [n + 1, n + 2], FLOATS, 11) for name in POOLS for n in (1, 2, 3)},
    **{f"_adaptive_avg_pool{n}d": (pooling(f"_adaptive_avg_pool{n}d"), [n + 2], FLOATS, 9) for n in (2, 3)},
    "max_pool2d of any dtype": (pooling("max_pool2d"), [4], DTYPES, 9),
    **{
        f"{mode} {n}": (resizing(mode), [n + 2], FLOATS + [torch.uint8] * ("nearest" in mode), 60 // n**2 + 2)
        for n, linear in enumerate(["linear", "bilinear", "trilinear"], 1)
        for mode in ("nearest", "nearest-exact", linear)
    },
    **{f"{mode} {n}": (padding(mode), [n + 2], DTYPES, 6) for mode in ("reflect", "replicate") for n in (1, 2)},
    **{f"convolution {n}": (convolution, [n + 2], FLOATS, 9) for n in (1, 2, 3)},
    "same convolution": (same_convolution, [4], FLOATS, 7),
    "instance_norm": (lambda x, d: aten.instance_norm(x, *statistics(d), d.flag(), 0.0, 0.1, False), [3, 4], FLOATS, 6),
    "triangles": (lambda x, d: d.one(x.tril, x.triu)(d.randint(-3, 3)), [3, 4], DTYPES, 6),
    "mm": (lambda x, d: x.mm(d.tensor(d.shape[1], 3)), [2], DTYPES, 6),
    "bmm": (lambda x, d: x.bmm(x.transpose(1, 2)), [3], DTYPES, 6),
    "addmm": (weighted("addmm"), [2], DTYPES, 6),
    "baddbmm": (weighted("baddbmm"), [3], DTYPES, 6),
    "attention": (attention, [4], FLOATS, 6),
    "lstm": (recurrence("lstm", 4), [3], FLOATS, 5),
    "gru": (recurrence("gru", 3), [3], FLOATS, 5),
}


class Case(nn.Module):
    def __init__(self, name, seed, dtype):
        super().__init__()
        self.unused = nn.Parameter(torch.zeros(1))  # Kindling takes no model without parameters.
        self.formula, ranks, _, longest = FORMULAS[name]
        self.draw = lambda: Draw(seed, dtype, ranks, longest)
        self.is_elementwise = name in ELEMENTWISE
        extremes = [math.inf, -math.inf, math.nan, 1e-6, 1e4, -100, 30] if self.is_elementwise else []
        self.input = Draw(f"input {seed}", dtype, ranks, longest).tensor(*self.draw().shape, extremes=extremes)
        self.label = f"{seed}, {dtype} {self.draw().shape}"

    def forward(self, x):
        return self.formula(x, self.draw())


def drawn_cases(name):
    """It goes through the dtypes in turn, and passes over what LibTorch itself refuses."""
    dtypes, cases = FORMULAS[name][2], []
    for attempt in range(50 * DRAWS):
        case = Case(name, f"{name} {attempt}", dtypes[attempt % len(dtypes)])
        try:
            case.expected = case(case.input)
        except (RuntimeError, ValueError, IndexError):
            continue
        cases += [case] * (case.expected.numel() > 0)
        if len(cases) == DRAWS:
            return cases
    raise AssertionError(f"LibTorch refuses nearly every draw of {name}")


@pytest.fixture(scope="module")
def exported(tmp_path_factory, binaries):
    folder = tmp_path_factory.mktemp("operators")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [case for name in FORMULAS for case in drawn_cases(name)]
        for number, case in enumerate(cases):
            torch.jit.trace(case, case.input, check_trace=False).save(folder / f"{number}.pt")
            save_file({"input": case.input}, folder / f"{number}.safetensors")
    unused = subprocess.check_output([binaries / "write_onnx", *map(str, range(len(cases)))], cwd=folder, text=True)
    return {folder / str(number): case for number, case in enumerate(cases)}, unused.split()


def widened(tensor):
    return tensor.float() if tensor.dtype in (torch.bfloat16, torch.float16) else tensor


def compare(stem, case):
    if stem.with_suffix(".error").exists():
        raise AssertionError(stem.with_suffix(".error").read_text())
    onnx.checker.check_model(stem.with_suffix(".onnx"), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(stem.with_suffix(".onnx"), options)
    expected, tolerance, floor = case.expected, 0, 0
    if expected.is_floating_point():
        # LibTorch's kernels for 16 bits round some of their intermediate results.
        tolerance = max(5e-5, *(4 * torch.finfo(t.dtype).eps for t in (expected, case.input) if t.is_floating_point()))
        sizes = expected.double().nan_to_num(0, 0, 0).abs()
        floor = tolerance * max(1, (sizes.median() if case.is_elementwise else sizes.max()).item())
    for rows in (ROWS, 1):
        found = torch.from_numpy(session.run(None, {"input": widened(case.input[:rows]).numpy()})[0])
        torch.testing.assert_close(found, widened(expected[:rows]), rtol=tolerance, atol=floor, equal_nan=True)


def test_each_translation_agrees_with_libtorch(exported):
    cases, unused = exported
    faults = []
    for stem, case in cases.items():
        try:
            compare(stem, case)
        except Exception as error:
            faults.append(f"{case.label}: {' '.join(str(error).split())[:250]}")
    assert not faults, "\n".join(faults)
    assert not unused, "no formula draws these translations"
