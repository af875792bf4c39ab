"""Given the same gradients, each optimizer and schedule follows torch.optim for 100 steps."""

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.optim import lr_scheduler as lrs

EPOCHS, BATCHES = 25, 4
STEPS = EPOCHS * BATCHES
OPTIMIZERS = {
    "sgd": torch.optim.SGD,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "adagrad": torch.optim.Adagrad,
    "rmsprop": torch.optim.RMSprop,
    "radam": torch.optim.RAdam,
}


@pytest.fixture
def script(tmp_path):
    torch.manual_seed(0)
    tensors = {"weight": torch.randn(5, 7), "bias": torch.randn(19)}
    for name, value in list(tensors.items()):
        tensors[f"{name}_gradient"] = torch.randn(STEPS, *value.shape) * torch.logspace(0, -2, STEPS).view(
            -1, *[1] * value.dim()
        )
    tensors["validation_loss"] = torch.rand(STEPS + 1) + torch.linspace(1, 0.5, STEPS + 1)
    save_file(tensors, tmp_path / "script.safetensors")
    return tensors


def ours(train, optimizer, schedule=None):
    config = {
        "device": "cpu",
        "data": {"type": "synthetic", "rows": BATCHES, "validation": {"rows": 1}},
        "model": {"type": "replay", "script": "script.safetensors"},
        "loss": "given",
        "metrics": [],
        "optimizer": optimizer,
        "schedule": schedule,
        "train": {"epochs": EPOCHS, "batch_size": 1},
        "handlers": ["record"],
    }
    return load_file(train(config, program="replay_trainer") / "steps.safetensors")


def follow(steps, script, options, make_scheduler=None, per_epoch=False):
    options = dict(options)
    weights = {name: script[name].clone().requires_grad_() for name in ("weight", "bias")}
    bias_options = {key: value for key, value in options.pop("groups", [{}])[0].items() if key != "match"}
    groups = [{"params": [weights["weight"]]}, {"params": [weights["bias"]], **bias_options}]
    optimizer = OPTIMIZERS[options.pop("type")](groups, foreach=False, **options)
    scheduler = make_scheduler(optimizer) if make_scheduler else None
    assert len(steps["lr"]) == STEPS
    for step in range(STEPS):
        assert steps["lr"][step].item() == pytest.approx(optimizer.param_groups[0]["lr"], rel=1e-9), step
        for name, weight in weights.items():
            weight.grad = script[f"{name}_gradient"][step].clone()
        optimizer.step()
        for name, weight in weights.items():
            torch.testing.assert_close(steps[name][step], weight.detach(), rtol=1e-5, atol=1e-6)
        if scheduler and (not per_epoch or (step + 1) % BATCHES == 0):
            is_plateau = isinstance(scheduler, lrs.ReduceLROnPlateau)
            scheduler.step(*([script["validation_loss"][step + 1].item()] if is_plateau else []))


@pytest.mark.parametrize(
    "options",
    [
        *({"type": name} for name in OPTIMIZERS),
        {"type": "sgd", "lr": 0.05, "momentum": 0.9, "weight_decay": 0.01},
        {"type": "sgd", "lr": 0.05, "momentum": 0.8, "nesterov": True},
        {"type": "adam", "lr": 0.02, "betas": [0.8, 0.9], "eps": 1e-3, "weight_decay": 0.1},
        {"type": "adam", "lr": 0.02, "betas": [0.9, 0.9], "amsgrad": True},
        {
            "type": "adamw",
            "lr": 0.02,
            "weight_decay": 0.05,
            "groups": [{"match": "bias", "lr": 0.005, "weight_decay": 0}],
        },
        {"type": "adagrad", "lr": 0.1, "lr_decay": 0.05, "weight_decay": 0.02, "initial_accumulator_value": 0.3},
        {"type": "rmsprop", "lr": 0.002, "alpha": 0.9, "momentum": 0.5, "centered": True, "weight_decay": 0.1},
        {"type": "radam", "lr": 0.02, "betas": [0.8, 0.9], "eps": 1e-3, "weight_decay": 0.1},
        {"type": "radam", "lr": 0.02, "weight_decay": 0.1, "decoupled_weight_decay": True},
    ],
    ids=str,
)
def test_optimizer_follows_python(train, script, options):
    follow(ours(train, options), script, options)


@pytest.mark.parametrize("options", [{}, {"lr": 0.01, "betas": [0.5, 0.8], "weight_decay": 0.3}], ids=str)
def test_each_step_of_lion_is_the_papers(train, script, options):
    steps = ours(train, {"type": "lion", **options})
    lr, (first, second), decay = ({"lr": 1e-4, "betas": [0.9, 0.99], "weight_decay": 0} | options).values()
    for name in ("weight", "bias"):
        before, momentum = script[name], 0
        for after, gradient in zip(steps[name], script[f"{name}_gradient"].double(), strict=True):
            expected = before - lr * (torch.sign(first * momentum + (1 - first) * gradient) + decay * before)
            torch.testing.assert_close(after.double(), expected, rtol=0, atol=1e-6)
            before, momentum = after, second * momentum + (1 - second) * gradient


@pytest.mark.parametrize("is_tall", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"lr": 0.02, "momentum": 0.8, "nesterov": False, "ns_steps": 3}, {"lr": 0.02, "match_rms_adamw": True}],
    ids=str,
)
def test_each_step_of_muon_is_pythons_from_the_same_weights(tmp_path, train, script, options, is_tall):
    if is_tall:
        script |= {name: script[name].mT.contiguous() for name in ("weight", "weight_gradient")}
        save_file(script, tmp_path / "script.safetensors")
    steps = ours(train, {"type": "muon", **options})
    options = dict(options)
    adjustment = "match_rms_adamw" if options.pop("match_rms_adamw", False) else None
    weights = {name: script[name].clone() for name in ("weight", "bias")}
    optimizers = {
        "weight": torch.optim.Muon([weights["weight"]], adjust_lr_fn=adjustment, **options),
        "bias": torch.optim.AdamW([weights["bias"]], options.get("lr", 1e-3), weight_decay=0.1),
    }
    for step in range(STEPS):
        for name, weight in weights.items():
            weight.grad = script[f"{name}_gradient"][step].clone()
            optimizers[name].step()
            torch.testing.assert_close(steps[name][step], weight, rtol=0, atol=1e-6)
            weight.copy_(steps[name][step])


@pytest.mark.parametrize("name", ["rmsprop", "radam", "lbfgs"])
def test_a_tanh_mlp_follows_python(tmp_path, train, name):
    torch.manual_seed(0)
    x = torch.randn(64, 3)
    y = x.prod(1, keepdim=True).sin()
    model = torch.nn.Sequential(torch.nn.Linear(3, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    save_file({"x": x, "y": y}, tmp_path / "data.safetensors")
    save_file(model.state_dict(), tmp_path / "start.safetensors")
    # L-BFGS magnifies rounding too much for a long comparison.
    steps, options = (2, {"max_iter": 4}) if name == "lbfgs" else (40, {})
    config = {
        "data": {"type": "safetensors", "path": "data.safetensors", "target": "y", "validation": 0},
        "model": {"type": "mlp", "hidden": [16], "activation": "tanh", "weights": "start.safetensors"},
        "optimizer": {"type": name, **options},
        "train": {"epochs": steps, "batch_size": 64, "shuffle": False},
        "device": "cpu",
    }
    found = load_file(train(config) / "model.safetensors")
    if name == "lbfgs":
        optimizer = torch.optim.LBFGS(model.parameters(), line_search_fn="strong_wolfe", **options)
    else:
        optimizer = OPTIMIZERS[name](model.parameters())

    def loss():
        optimizer.zero_grad()
        value = torch.nn.functional.mse_loss(model(x), y)
        value.backward()
        return value

    for _ in range(steps):
        optimizer.step(loss)
    torch.testing.assert_close(found, dict(model.state_dict()), rtol=0, atol=1e-4)


# Each: our config, Python's scheduler for a given length, and whether it is stepped per epoch.
SCHEDULES = [
    ({"type": "constant"}, lambda o, n: lrs.ConstantLR(o, factor=1), False),
    ({"type": "linear", "end_factor": 0.2}, lambda o, n: lrs.LinearLR(o, 1, 0.2, n), False),
    ({"type": "step", "period": 7, "gamma": 0.5, "unit": "updates"}, lambda o, n: lrs.StepLR(o, 7, 0.5), False),
    ({"type": "multi_step", "milestones": [9, 40], "unit": "updates"}, lambda o, n: lrs.MultiStepLR(o, [9, 40]), False),
    ({"type": "exponential", "gamma": 0.97, "unit": "updates"}, lambda o, n: lrs.ExponentialLR(o, 0.97), False),
    ({"type": "cosine", "min_lr": 0.001}, lambda o, n: lrs.CosineAnnealingLR(o, n, 0.001), False),
    ({"type": "restarts", "period": 12}, lambda o, n: lrs.CosineAnnealingWarmRestarts(o, 12), False),
    (
        {"type": "restarts", "period": 9, "multiplier": 2, "min_lr": 0.002},
        lambda o, n: lrs.CosineAnnealingWarmRestarts(o, 9, 2, 0.002),
        False,
    ),
    ({"type": "one_cycle"}, lambda o, n: lrs.OneCycleLR(o, [0.03, 0.01], total_steps=n, cycle_momentum=False), False),
    (
        {"type": "cyclic", "period": 20, "min_lr": 0.002, "rise": 0.25, "gamma": 0.5},
        lambda o, n: lrs.CyclicLR(o, 0.002, [0.03, 0.01], 5, 15, "triangular2", cycle_momentum=False),
        False,
    ),
    (
        {"type": "chain", "schedules": [{"type": "constant", "length": 30, "factor": 0.1}, "cosine"]},
        lambda o, n: lrs.SequentialLR(o, [lrs.ConstantLR(o, 0.1, 30), lrs.CosineAnnealingLR(o, n - 30)], [30]),
        False,
    ),
    ({"type": "step", "period": 6}, lambda o, n: lrs.StepLR(o, 6), True),
    (
        {"type": "multi_step", "milestones": [2, 3, 20], "gamma": 0.3},
        lambda o, n: lrs.MultiStepLR(o, [2, 3, 20], 0.3),
        True,
    ),
    ({"type": "exponential"}, lambda o, n: lrs.ExponentialLR(o, 0.95), True),
    ({"type": "cosine", "unit": "epochs"}, lambda o, n: lrs.CosineAnnealingLR(o, EPOCHS), True),
    (
        {"type": "plateau", "patience": 1, "factor": 0.5, "cooldown": 1, "min_lr": 0.001},
        lambda o, n: lrs.ReduceLROnPlateau(o, patience=1, factor=0.5, cooldown=1, min_lr=0.001),
        True,
    ),
]
ADAM = {"type": "adam", "lr": 0.03, "groups": [{"match": "bias", "lr": 0.01}]}


@pytest.mark.parametrize(("schedule", "make", "per_epoch"), SCHEDULES, ids=[str(each[0]) for each in SCHEDULES])
def test_schedule_follows_python(train, script, schedule, make, per_epoch):
    follow(ours(train, ADAM, schedule), script, ADAM, lambda optimizer: make(optimizer, STEPS), per_epoch)


@pytest.mark.filterwarnings("ignore:Detected call of")
@pytest.mark.parametrize(("schedule", "make", "per_epoch"), SCHEDULES, ids=[str(each[0]) for each in SCHEDULES])
def test_warm_up_multiplies_the_schedule(train, script, schedule, make, per_epoch):
    warmup = 10

    def optimizer():
        return torch.optim.SGD([{"params": [torch.zeros(1)]}, {"params": [torch.zeros(1)]}], lr=0.03)

    ramp, main = lrs.LinearLR(optimizer(), 0.2, 1, warmup - 1), make(optimizer(), STEPS - warmup)
    rates = ours(train, ADAM, {**schedule, "warmup": warmup, "warmup_start": 0.2})["lr"]
    for step in range(STEPS):
        expected = main.optimizer.param_groups[0]["lr"] * ramp.get_last_lr()[0] / 0.03
        assert rates[step].item() == pytest.approx(expected, rel=1e-9), step
        ramp.step()
        if (step + 1) % BATCHES == 0 if per_epoch else step >= warmup:
            main.step(*([script["validation_loss"][step + 1].item()] if schedule["type"] == "plateau" else []))
