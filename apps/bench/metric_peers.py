"""Times update() of Ignite's and torchmetrics' metrics, with the latter's input checks off. Prints seconds per call."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from ignite.metrics.accuracy import Accuracy
from ignite.metrics.confusion_matrix import ConfusionMatrix
from ignite.metrics.precision import Precision
from ignite.metrics.recall import Recall
from torchmetrics.classification.accuracy import MulticlassAccuracy
from torchmetrics.classification.confusion_matrix import MulticlassConfusionMatrix
from torchmetrics.classification.f_beta import MulticlassF1Score


def main() -> None:
    settings = json.loads(sys.argv[1])
    torch.set_num_threads(settings["threads"])
    classes = settings["classes"]
    pair = torch.randn(settings["batch"], classes), torch.randint(classes, (settings["batch"],))

    def seconds(update: Callable[[], Any]) -> float:
        rounds = []
        for _ in range(5):
            began = time.perf_counter()
            for _ in range(settings["calls"]):
                update()
            rounds.append((time.perf_counter() - began) / settings["calls"])
        return float(statistics.median(rounds))

    def of_ignite(*metrics: Any) -> float:
        return seconds(lambda: [metric.update(pair) for metric in metrics])

    def of_torchmetrics(metric: Any) -> float:
        return seconds(lambda: metric.update(*pair))

    times = {
        "accuracy": (
            of_ignite(Accuracy()),
            of_torchmetrics(MulticlassAccuracy(classes, average="micro", validate_args=False)),
        ),
        # Ignite's F1 is a function of these two.
        "F1": (of_ignite(Precision(), Recall()), of_torchmetrics(MulticlassF1Score(classes, validate_args=False))),
        "confusion matrix": (
            of_ignite(ConfusionMatrix(classes)),
            of_torchmetrics(MulticlassConfusionMatrix(classes, validate_args=False)),
        ),
    }
    print(json.dumps(times))


if __name__ == "__main__":
    main()
