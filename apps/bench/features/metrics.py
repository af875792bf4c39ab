"""A metric of each family: its updates over many batches, and one compute."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from features.metric_inputs import TAGS, Pair, boxes, classes, numbers, pictures, sentences, tags
from features.sides import Bench, Feature, Row, Side, timed

# Ignite does not declare what it exports.
ignite: Any = import_module("ignite.metrics")


class Peer(NamedTuple):
    name: str
    # It takes the width of a sample.
    make: Callable[[int], Any]
    # Gives a batch the form that the peer wants, outside the time.
    arrange: Callable[[Tensor, Tensor], Any] = lambda *pair: pair
    # The number that Kindling's is compared with, if the peer defines the metric in the same way.
    answer: Callable[[Any], Any] = lambda value: torch.as_tensor(value).flatten()[0].item()

    def unchecked(self) -> "Peer":
        return self._replace(answer=lambda _: None)


class Case(NamedTuple):
    data: Callable[[int, int], Pair]
    # The batches, the samples in each, and the width of a sample.
    small: tuple[int, int, int]
    large: tuple[int, int, int]
    peers: list[Peer]


def _class(package: str, path: str) -> Any:
    module, _, name = f"{package}.{path}".rpartition(".")
    return getattr(import_module(module), name)


def of_ignite(path: str, *arguments: Any, **options: Any) -> Peer:
    return Peer("Ignite", lambda _: _class("ignite.metrics", path)(*arguments, **options))


def of_torchmetrics(path: str, **options: Any) -> Peer:
    return Peer("torchmetrics", lambda _: _class("torchmetrics", path)(**options))


def multiclass(name: str, **options: Any) -> Peer:
    kind = _class("torchmetrics.classification", f"Multiclass{name}")
    return Peer("torchmetrics", lambda width: kind(width, validate_args=False, **options))


class Features(torch.nn.Identity):
    """Stands in for the Inception network, since the samples are features already."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.num_features = width


class Adapted:
    """A peer with another interface, as `update` and `compute`."""

    def __init__(self, update: Callable[..., Any], compute: Callable[[], Any]) -> None:
        self.update, self.compute = update, compute


def ignite_f1(_: int) -> Adapted:
    """Outside an engine, nothing updates the two metrics that Ignite's F1 is a function of."""
    parts = ignite.Precision(average=False), ignite.Recall(average=False)
    f1 = ignite.Fbeta(1, precision=parts[0], recall=parts[1])
    return Adapted(lambda pair: [part.update(pair) for part in parts], f1.compute)


def torchmetrics_fid(width: int) -> Adapted:
    fid = _class("torchmetrics.image.fid", "FrechetInceptionDistance")(Features(width))
    return Adapted(lambda made, real: (fid.update(made, real=False), fid.update(real, real=True)), fid.compute)


def seqeval_f1(_: int) -> Adapted:
    """Neither Ignite nor torchmetrics scores entities."""
    predicted: list[list[str]] = []
    true: list[list[str]] = []

    def update(scores: Tensor, labels: Tensor) -> None:
        for rows, ids in ((predicted, scores.argmax(1)), (true, labels)):
            rows.extend([TAGS[id] for id in row] for row in ids.tolist())

    return Adapted(update, lambda: import_module("seqeval.metrics").f1_score(true, predicted))


def as_words(predictions: Tensor, targets: Tensor) -> Any:
    made, true = ([" ".join(map(str, row)) for row in each.tolist()] for each in (predictions, targets))
    return made, [[each] for each in true]


def as_boxes(key: str, predictions: Tensor, targets: Tensor) -> Any:
    return (
        [{key: each[:, :4], "scores": each[:, 4], "labels": each[:, 5].long()} for each in predictions],
        [{key: each[:, :4], "labels": each[:, 4].long()} for each in targets],
    )


def as_relevance(scores: Tensor, labels: Tensor) -> Pair:
    return scores, torch.zeros_like(scores).scatter_(1, labels[:, None], 1)


LABELS = classes, (100, 128, 10), (25, 2048, 1000)
FEW_CLASSES = classes, (100, 128, 10), (100, 4096, 10)
NUMBERS = numbers, (100, 128, 1), (200, 65536, 1)
CASES = {
    "accuracy": Case(*LABELS, [of_ignite("Accuracy"), multiclass("Accuracy", average="micro")]),
    "F1": Case(*LABELS, [Peer("Ignite", ignite_f1), multiclass("F1Score")]),
    "confusion matrix": Case(*LABELS, [Peer("Ignite", ignite.ConfusionMatrix), multiclass("ConfusionMatrix")]),
    "ROC AUC": Case(*FEW_CLASSES, [multiclass("AUROC")]),
    "calibration error": Case(*FEW_CLASSES, [multiclass("CalibrationError")]),
    "mean squared error": Case(*NUMBERS, [of_ignite("MeanSquaredError"), of_torchmetrics("MeanSquaredError")]),
    "R2": Case(*NUMBERS, [of_ignite("regression.R2Score"), of_torchmetrics("R2Score")]),
    "Spearman correlation": Case(
        numbers,
        (100, 128, 1),
        (100, 8192, 1),
        [of_ignite("regression.SpearmanRankCorrelation"), of_torchmetrics("SpearmanCorrCoef")],
    ),
    "hit rate": Case(
        classes,
        (100, 128, 50),
        (25, 2048, 1000),
        [of_ignite("HitRate", [10])._replace(arrange=as_relevance), multiclass("Accuracy", top_k=10, average="micro")],
    ),
    "perplexity": Case(
        classes,
        (100, 128, 100),
        (10, 256, 32000),
        [of_torchmetrics("text.Perplexity")._replace(arrange=lambda scores, labels: (scores[None], labels[None]))],
    ),
    # The peers pad the pictures, so their values differ a little.
    "SSIM": Case(
        pictures,
        (10, 8, 32),
        (4, 8, 256),
        [
            of_ignite("SSIM", 1.0).unchecked(),
            of_torchmetrics("image.StructuralSimilarityIndexMeasure", data_range=1.0).unchecked(),
        ],
    ),
    # Ignite's FID updates its covariance sample by sample, which is far slower.
    "FID": Case(numbers, (20, 128, 64), (20, 512, 768), [Peer("torchmetrics", torchmetrics_fid)]),
    # With many clusters, the value of torchmetrics is far from that of scikit-learn, which Ignite calls.
    "Davies-Bouldin": Case(
        classes,
        (100, 128, 10),
        (100, 2048, 64),
        [of_ignite("clustering.DaviesBouldinScore"), of_torchmetrics("clustering.DaviesBouldinScore").unchecked()],
    ),
    "entity F1": Case(tags, (10, 16, 32), (50, 64, 128), [Peer("seqeval", seqeval_f1)]),
    "BLEU": Case(
        sentences,
        (10, 16, 20),
        (50, 128, 40),
        [
            of_ignite("Bleu", average="micro")._replace(
                arrange=lambda *pair: (pair[0].tolist(), pair[1][:, None].tolist())
            ),
            of_torchmetrics("text.BLEUScore")._replace(arrange=as_words),
        ],
    ),
    "detection mAP": Case(
        boxes,
        (4, 8, 5),
        (20, 16, 20),
        [
            of_ignite("ObjectDetectionAvgPrecisionRecall", num_classes=5)._replace(arrange=partial(as_boxes, "bbox")),
            of_torchmetrics("detection.MeanAveragePrecision", backend="faster_coco_eval")._replace(
                arrange=partial(as_boxes, "boxes"), answer=lambda values: values["map"].item()
            ),
        ],
    ),
    # The peer gives the ratio of the groups' rates, where Kindling gives their difference.
    "group difference": Case(
        classes,
        (100, 128, 2),
        (100, 32768, 2),
        [
            of_torchmetrics(
                "classification.BinaryFairness", num_groups=2, task="demographic_parity", validate_args=False
            )
            ._replace(arrange=lambda scores, groups: (scores.argmax(1), None, groups))
            .unchecked()
        ],
    ),
    "average": Case(
        *NUMBERS,
        [of_torchmetrics("MeanMetric", nan_strategy="disable")._replace(arrange=lambda values, _: (values,))],
    ),
}


def side_of(peer: Peer, tensors: dict[str, Tensor], width: int) -> Side:
    batches = [peer.arrange(*pair) for pair in zip(tensors["prediction"], tensors["target"], strict=True)]
    arguments = [(batch,) for batch in batches] if peer.name == "Ignite" else batches
    kept = peer.make(width)

    @torch.inference_mode()
    def work() -> Any:
        metric = peer.make(width) if isinstance(kept, Adapted) else kept
        if metric is kept:
            metric.reset()
        for each in arguments:
            metric.update(*each)
        return peer.answer(metric.compute())

    return timed(work)


def row(kind: str, bench: Bench) -> Row:
    case = CASES[kind]
    batches, samples, width = bench.pick(case.small, case.large)

    def write(path: Path) -> None:
        torch.manual_seed(0)
        pair = (
            torch.unflatten(each.contiguous(), 0, (batches, samples)) for each in case.data(batches * samples, width)
        )
        save_file(dict(zip(("prediction", "target"), pair, strict=True)), path)

    path = bench.cached(f"{case.data.__name__}-{batches}x{samples}x{width}.safetensors", write)
    tensors = {name: each.clone() for name, each in load_file(path).items()}
    what = f"{batches} batches of {list(tensors['prediction'].shape[1:])}"
    ours = bench.library("metrics", kind=kind, path=path, tags=TAGS)
    return Row(what, ours, {peer.name: side_of(peer, tensors, width) for peer in case.peers}, tolerance=0.005)


FEATURES = [Feature(f"metric: {kind}", "C++", partial(row, kind)) for kind in CASES]
