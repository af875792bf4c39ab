"""Metrics against Ignite's, and the clustering scores against scikit-learn's."""

import itertools

import numpy as np
import pytest
import torch
from architectures import import_timm
from ignite import metrics as ignite
from ignite.metrics import fairness, regression
from sklearn import metrics as sk
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")
# Ignite sums in float32.
LOOSE = 1e-5


def value_of(metric, *inputs):
    """Ignite gets all samples as one batch, where Kindling gets batches of 17."""
    tensors = tuple(torch.from_numpy(each) if isinstance(each, np.ndarray) else each for each in inputs)
    metric.update(tensors if len(tensors) > 1 else tensors[0])
    return metric.compute()


def test_regression_errors(expect):
    rng = np.random.default_rng(0)
    target = rng.uniform(1, 9, 100)
    inputs = target * rng.uniform(0.5, 1.7, 100), target
    names = {"CanberraDistance": "CanberraMetric", "SymmetricMeanAbsolutePercentageError": "FractionalAbsoluteError"}
    same = ["FractionalBias", "MeanNormalizedBias", "ManhattanDistance", "WaveHedgesDistance"]
    same += ["GeometricMeanAbsoluteError", "GeometricMeanRelativeAbsoluteError", "MedianRelativeAbsoluteError"]
    for ours, theirs in (names | {name: name for name in same}).items():
        expect(ours, inputs, value_of(getattr(regression, theirs)(), *inputs), LOOSE)


class Features(nn.Module):
    """As in score_metrics.cpp."""

    def forward(self, x):
        return x.flatten(1).tanh().cumsum(1)


@pytest.mark.parametrize("rows", [5, 120])
def test_distributions_of_samples(expect, rows):
    rng = np.random.default_rng(1)
    real = rng.normal(size=(rows, 2, 2))
    fake = real * 1.5 + rng.normal(1, 0.5, size=real.shape)
    logits = fake.reshape(rows, 4)
    expect("FrechetInceptionDistance", (fake, real), value_of(ignite.FID(4, Features()), fake, real), 1e-6)
    classifier = nn.Sequential(Features(), nn.Softmax(1))
    expect("InceptionScore", (fake,), value_of(ignite.InceptionScore(4, classifier), fake))
    expect("MutualInformation", (logits,), value_of(ignite.MutualInformation(), logits, None), LOOSE)
    expect("MutualInformation", (fake,), value_of(ignite.MutualInformation(), fake, None), LOOSE)
    for variance in (1, 4):
        value = value_of(ignite.MaximumMeanDiscrepancy(variance), fake, real)
        expect("MaximumMeanDiscrepancy", (fake, real), value, LOOSE, variance=variance)
    expect("Hsic", (fake, real[:, 0]), value_of(ignite.HSIC(), fake, real[:, 0]), 1e-7)
    expect("Hsic", (fake, real), value_of(ignite.HSIC(2, 1), fake, real), 1e-7, variance=4)


@pytest.mark.parametrize("rows", [9, 2500])
def test_clustering_scores(expect, rows):
    rng = np.random.default_rng(2)
    labels = np.append(rng.choice([-1, 3, 40], rows - 1), 7)
    samples = rng.normal(size=(rows, 3)) + np.sign(labels)[:, None]
    expect("SilhouetteScore", (samples, labels), sk.silhouette_score(samples, labels), 1e-7)
    expect("DaviesBouldinScore", (samples, labels), sk.davies_bouldin_score(samples, labels), 1e-7)
    expect("CalinskiHarabaszScore", (samples, labels), sk.calinski_harabasz_score(samples, labels))


def test_groups(expect):
    rng = np.random.default_rng(3)
    inputs = scores, _, groups = rng.normal(size=(90, 3)), rng.integers(3, size=90), rng.choice([2, 5, 9], 90)
    expect("SelectionRate", (scores,), value_of(fairness.SelectionRate(), *inputs[:2]), LOOSE)
    each = value_of(fairness.SubgroupMetric(ignite.Accuracy(), [2, 5, 9]), *inputs)
    expect("PerGroup", inputs, list(each.values()))
    expect("GroupDifference", inputs, value_of(fairness.SubgroupAccuracyDifference([2, 5, 9]), *inputs))
    parity = value_of(fairness.DemographicParityDifference([2, 5, 9]), *inputs)
    expect("GroupDifference", (scores, groups), parity, LOOSE, parity=True)


def padded(sentences, length):
    return [sentence + [-100] * (length - len(sentence)) for sentence in sentences]


@pytest.mark.parametrize("words", [2, 6])
def test_generated_text(expect, words):
    rng = np.random.default_rng(4)
    said = [rng.integers(words, size=rng.integers(0, 12)).tolist() for _ in range(60)]
    wanted = [[rng.integers(words, size=rng.integers(1, 15)).tolist() for _ in range(1 + i % 3)] for i in range(60)]
    inputs = np.array(padded(said, 11)), np.array([padded([*each, [], []][:3], 14) for each in wanted])
    for n, smooth, average in itertools.product([1, 4], ["no_smooth", "smooth1", "smooth2"], ["micro", "macro"]):
        value = value_of(ignite.Bleu(n, smooth, average=average), said, wanted)
        expect("Bleu", inputs, value, 1e-6, n=n, smooth=smooth, average=average)
    for n, alpha, multiref in itertools.product([1, 3, "L"], [0, 0.5, 1], ["average", "best"]):
        value = value_of(ignite.Rouge([n], multiref, alpha), said, wanted)[f"Rouge-{n}-F"]
        expect("Rouge", inputs, value, alpha=alpha, best=multiref == "best", **({} if n == "L" else {"n": n}))
    texts = [["".join(map(str, each)) for each in side] for side in (said, [each[0] for each in wanted])]
    expect("TokenErrorRate", (inputs[0], inputs[1][:, 0]), value_of(ignite.CharacterErrorRate(), *texts), 1e-6)


@pytest.mark.parametrize(
    "ours, theirs",
    [
        ({}, {}),
        ({"thresholds": [0.5]}, {}),
        ({"most": 1}, {"max_detections_per_image_per_class": 1}),
        ({"max_area": 1024}, {"area_range": "small"}),
        ({"min_area": 1024, "max_area": 9216}, {"area_range": "medium"}),
    ],
)
def test_object_detection(expect, ours, theirs):
    import_timm()  # Ignite takes its areas from torchvision.
    rng = np.random.default_rng(5)
    corners = rng.uniform(0, 40, (40, 6, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(15, 60, corners.shape)], 2)
    classes = rng.integers(-1, 3, (40, 6, 1))
    classes[0] = -1
    truths = np.concatenate([boxes, classes, rng.random((40, 6, 1)) < 0.1], 2)
    guessed = np.where(rng.random((40, 12, 1)) < 0.8, classes.repeat(2, 1), rng.integers(-1, 4, (40, 12, 1)))
    shifted = boxes.repeat(2, 1) + rng.normal(0, 2, (40, 12, 4))
    detections = np.concatenate([shifted, rng.random((40, 12, 1)), guessed], 2)

    found = [torch.from_numpy(each[each[:, 5] >= 0]) for each in detections]
    known = [torch.from_numpy(each[each[:, 4] >= 0]) for each in truths]
    thresholds = torch.tensor(ours.get("thresholds", np.linspace(0.5, 0.95, 10)), dtype=torch.float64)
    precision, recall = value_of(
        ignite.ObjectDetectionAvgPrecisionRecall(thresholds, torch.from_numpy(np.linspace(0, 1, 101)), 4, **theirs),
        [{"bbox": each[:, :4], "scores": each[:, 4], "labels": each[:, 5].long()} for each in found],
        [{"bbox": each[:, :4], "labels": each[:, 4].long(), "iscrowd": each[:, 5]} for each in known],
    )
    assert 0.05 < precision < 0.95
    expect("DetectionAveragePrecision", (detections, truths), precision, **ours)
    expect("DetectionAverageRecall", (detections, truths), recall, **ours)
