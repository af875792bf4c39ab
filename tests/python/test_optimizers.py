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
    ],
    ids=str,
)
def test_optimizer_follows_python(train, script, options):
    follow(ours(train, options), script, options)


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
