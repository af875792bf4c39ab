"""The workloads' models, for the Python peers."""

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
    pairs = zip(workload.widths, workload.widths[1:], strict=False)
    return nn.Sequential(*[layer for pair in pairs for layer in (nn.Linear(*pair), nn.ReLU())][:-1])
