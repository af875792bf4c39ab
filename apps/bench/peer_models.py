"""The workloads' models, for the Python peers."""

import torch
from torch import Tensor, nn
from workloads import FACTORS, Workload


class Table(nn.Embedding):
    def __init__(self, rows: int, width: int, deviation: float) -> None:
        self.deviation = deviation
        super().__init__(rows, width, sparse=True)

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=self.deviation)


class Recommender(nn.Module):
    def __init__(self, users: int, items: int, mean: float) -> None:
        super().__init__()
        self.mean = mean
        self.user_factors, self.item_factors = Table(users, FACTORS, 0.1), Table(items, FACTORS, 0.1)
        self.user_bias, self.item_bias = Table(users, 1, 0), Table(items, 1, 0)

    def forward(self, ids: Tensor) -> Tensor:
        user, item = ids.unbind(1)
        dot = (self.user_factors(user) * self.item_factors(item)).sum(1, keepdim=True)
        prediction: Tensor = self.mean + self.user_bias(user) + self.item_bias(item) + dot
        return prediction


class Burgers(nn.Module):
    """Gives u_t + u u_x - 0.01 u_xx for the network u, where x and t are the first two inputs."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            return self.functional(inputs)
        with torch.enable_grad():
            points = inputs.detach().requires_grad_()
            u = self.network(points)[:, 0]
            (first,) = torch.autograd.grad(u, points, torch.ones_like(u), create_graph=True)
            (second,) = torch.autograd.grad(first[:, 0], points, torch.ones_like(u), create_graph=True)
            residual: Tensor = first[:, 1] + u * first[:, 0] - 0.01 * second[:, 0]
            return residual[:, None]

    def functional(self, inputs: Tensor) -> Tensor:
        """The same with torch.func, since torch.compile cannot take autograd's second derivatives."""

        def total(points: Tensor) -> tuple[Tensor, Tensor]:
            u = self.network(points)[:, 0]
            return u.sum(), u

        def total_slope(points: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
            first, u = torch.func.grad(total, has_aux=True)(points)
            return first[:, 0].sum(), (first, u)

        second, (first, u) = torch.func.grad(total_slope, has_aux=True)(inputs)
        residual: Tensor = first[:, 1] + u * first[:, 0] - 0.01 * second[:, 0]
        return residual[:, None]


def dense_layers(workload: Workload) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in zip(workload.widths[:-2], workload.widths[1:-1], strict=True):
        layers.append(nn.Linear(inputs, outputs))
        if workload.model == "norm":
            layers.append(nn.LayerNorm(outputs))
        layers.append(nn.Tanh() if workload.model == "pinn" else nn.ReLU())
    return nn.Sequential(*layers, nn.Linear(workload.widths[-2], workload.widths[-1]))


def make_model(workload: Workload, target: Tensor) -> nn.Module:
    if workload.model == "recommender":
        users, items = workload.tables
        return Recommender(users, items, target.mean().item())
    if workload.model == "cnn":
        layers: list[nn.Module] = []
        for inputs, outputs in [(1, 32), (32, 64)]:
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]
        return nn.Sequential(
            *layers, nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Dropout(0.25), nn.Linear(128, 10)
        )
    return Burgers(dense_layers(workload)) if workload.model == "pinn" else dense_layers(workload)
