"""Every metric against scikit-learn, SciPy or torchmetrics, on seeded random and awkward inputs."""

import json
import subprocess

import numpy as np
import pytest
import seqeval.metrics
import torch
import torchmetrics.functional as tm
from scipy import spatial, special, stats
from sklearn import metrics as sk

pytestmark = pytest.mark.filterwarnings("ignore")
AVERAGES = {"macro": "macro", "micro": "micro", "weighted": "weighted", "per_class": None}
RATIOS = {
    "PrecisionScore": sk.precision_score,
    "RecallScore": sk.recall_score,
    "F1Score": sk.f1_score,
    "FBetaScore": lambda *pair, **options: sk.fbeta_score(*pair, beta=2, **options),
    "IntersectionOverUnion": sk.jaccard_score,
}


def classifier(kind, classes=5):
    rng = np.random.default_rng(1)
    rows = 1 if kind == "one sample" else 150
    target = rng.integers(classes - (kind == "absent class"), size=rows)
    scores = rng.normal(size=(rows, classes)) + np.eye(classes)[target]
    if kind == "absent class":
        scores[:, -1] -= 20
    if kind == "ties":
        scores = scores[rng.integers(12, size=rows)].round()
    return (scores + (1e4 if kind == "large offset" else 0)).astype(np.float32), target


KINDS = ["random", "ties", "absent class", "one sample", "large offset"]


@pytest.mark.parametrize("classes", [5, 70])
@pytest.mark.parametrize("kind", KINDS)
def test_decisions_among_classes(expect, kind, classes):
    inputs = scores, target = classifier(kind, classes)
    guess, every = scores.argmax(1), np.arange(classes)
    for metric, oracle in RATIOS.items():
        for ours, theirs in AVERAGES.items():
            value = oracle(target, guess, average=theirs, labels=None if theirs else every, zero_division=0)
            expect(metric, inputs, value, average=ours)
            expect(metric, (guess, target), value, average=ours, classes=classes)
            kept = target != 1
            if theirs and kept.any():
                labels = np.setdiff1d(np.union1d(target[kept], guess[kept]), [1])
                value = oracle(target[kept], guess[kept], average=theirs, labels=labels, zero_division=0)
                expect(metric, inputs, value, average=ours, ignore=1)
    expect("Accuracy", inputs, sk.accuracy_score(target, guess))
    # Of equal scores scikit-learn ranks the higher class first.
    expect(
        "TopKAccuracy", inputs, sk.top_k_accuracy_score(classes - 1 - target, scores[:, ::-1], k=2, labels=every), k=2
    )
    expect("ConfusionMatrix", inputs, sk.confusion_matrix(target, guess, labels=every))
    expect("MatthewsCorrelation", inputs, sk.matthews_corrcoef(target, guess))
    for weights in ("equal", "linear", "quadratic"):
        value = sk.cohen_kappa_score(target, guess, labels=every, weights=None if weights == "equal" else weights)
        expect("CohenKappa", inputs, value, weights=weights)
    rows = np.transpose(sk.precision_recall_fscore_support(target, guess, labels=every, zero_division=0))
    means = [
        sk.precision_recall_fscore_support(target, guess, average=each, zero_division=0)
        for each in ("macro", "weighted")
    ]
    expect("ClassificationReport", inputs, [*rows, *([*each[:3], len(target)] for each in means)])


def test_decisions_per_pixel(expect):
    rng = np.random.default_rng(2)
    scores, target = rng.normal(size=(20, 3, 4, 5)), rng.choice([0, 1, 2, 255], size=(20, 4, 5)).astype(np.uint8)
    kept = target != 255
    value = sk.jaccard_score(target[kept], scores.argmax(1)[kept], average="macro")
    expect("IntersectionOverUnion", (scores, target), value, ignore=255)


@pytest.mark.parametrize("labels", [1, 3])
@pytest.mark.parametrize("kind", ["random", "ties", "no positive", "one sample"])
def test_binary_targets(expect, kind, labels):
    rng = np.random.default_rng(3)
    shape = (1 if kind == "one sample" else 120, labels)
    target = rng.integers(1 if kind == "no positive" else 2, size=shape)
    logits = rng.normal(size=shape) + target
    logits = logits.round() if kind == "ties" else logits
    chances, flat = special.expit(logits), target.ravel()
    guess = (chances > 0.7).astype(int)
    for predictions, values in (("logits", logits), ("probabilities", chances)):
        inputs, options = (values, target.astype(np.float32)), {"predictions": predictions, "threshold": 0.7}
        for metric, oracle in RATIOS.items():
            for ours, theirs in AVERAGES.items() if labels > 1 else [("macro", "binary")]:
                occurring = np.flatnonzero((target | guess).any(0)) if theirs == "macro" else None
                value = oracle(target, guess, average=theirs, labels=occurring, zero_division=0)
                expect(metric, inputs, value, average=ours, **options)
        matrices = [sk.confusion_matrix(target[:, i], guess[:, i], labels=[0, 1]) for i in range(labels)]
        expect("ConfusionMatrix", inputs, np.squeeze(matrices), **options)
        expect("Accuracy", inputs, sk.accuracy_score(flat, guess.ravel()), **options)
        expect("MatthewsCorrelation", inputs, sk.matthews_corrcoef(flat, guess.ravel()), **options)
        expect("CohenKappa", inputs, sk.cohen_kappa_score(flat, guess.ravel(), labels=[0, 1]), **options)
        value = tm.calibration_error(torch.tensor(chances.ravel()), torch.tensor(flat), "binary")
        expect("CalibrationError", inputs, value, 1e-6, **options)
        expect("BrierScore", inputs, sk.brier_score_loss(flat, chances.ravel()), 1e-6, **options)
        for bins, rounded in (({}, values), ({"bins": 8}, np.floor(chances * 8) / 8)):
            expect("RocAuc", inputs, sk.roc_auc_score(flat, rounded.ravel()), average="micro", **options, **bins)
            if kind not in ("random", "ties"):
                continue
            for average in ("macro", "micro", "weighted"):
                expect(
                    "RocAuc",
                    inputs,
                    sk.roc_auc_score(target, rounded, average=average),
                    average=average,
                    **options,
                    **bins,
                )
                value = sk.average_precision_score(target, rounded, average=average)
                expect("AveragePrecision", inputs, value, average=average, **options, **bins)
            expect("RocCurve", inputs, sk.roc_curve(flat, rounded.ravel(), drop_intermediate=False), **options, **bins)
            precision, recall, thresholds = sk.precision_recall_curve(target[:, 0], rounded[:, 0])
            value = [recall[::-1], precision[::-1], [np.inf, *thresholds[::-1]]]
            expect("PrecisionRecallCurve", inputs, value, of_class=0, **options, **bins)


@pytest.mark.parametrize("kind", KINDS)
def test_scores_of_classes(expect, kind):
    inputs = scores, target = classifier(kind)
    tensors = torch.tensor(scores).double(), torch.tensor(target)
    chances = tensors[0].softmax(1).numpy()
    present = np.unique(target)
    for metric, oracle in (("RocAuc", sk.roc_auc_score), ("AveragePrecision", sk.average_precision_score)):
        each = [oracle(target == i, chances[:, i]) if i in present else np.nan for i in range(5)]
        expect(metric, inputs, each, average="per_class")
        expect(metric, inputs, np.nanmean(each))
        expect(
            metric,
            (chances, target),
            oracle(np.eye(5)[target], chances, average="micro"),
            average="micro",
            predictions="class_probabilities",
        )
    expect("CalibrationError", inputs, tm.calibration_error(*tensors, "multiclass", num_classes=5), 1e-6)
    expect("BrierScore", inputs, sk.brier_score_loss(target, chances, labels=range(5)), 1e-6)
    of_two = special.softmax(scores[:, :2].astype(float), axis=1)[:, 1]
    expect("BrierScore", (scores[:, :2], target % 2), sk.brier_score_loss(target % 2, of_two), 1e-6)
    other = scores[::-1, ::-1] / 2
    theirs = special.softmax(other.astype(float), axis=1)
    expect("Entropy", [scores], stats.entropy(chances, axis=1).mean())
    expect("KlDivergence", (other, scores), stats.entropy(chances, theirs, axis=1).mean())
    expect("JsDivergence", (other, scores), (spatial.distance.jensenshannon(chances, theirs, axis=1) ** 2).mean())
    padded = np.append(target[:1], np.where(target == 2, -100, target)[1:])
    expect(
        "Perplexity",
        (scores, padded),
        tm.text.perplexity(tensors[0][None], torch.tensor(padded)[None], -100),
        1e-5,
        ignore=-100,
    )


def test_distributions_with_impossible_classes(expect):
    p, q = np.array([[0.5, 0.5, 0], [1, 0, 0]]), np.array([[0.2, 0.8, 0], [0.5, 0.25, 0.25]])
    expect("Entropy", [np.log(p)], stats.entropy(p, axis=1).mean())
    expect("KlDivergence", (np.log(q), np.log(p)), stats.entropy(p, q, axis=1).mean())
    expect("KlDivergence", (np.log(p), np.log(q)), np.inf)
    expect("JsDivergence", (np.log(q), np.log(p)), (spatial.distance.jensenshannon(p, q, axis=1) ** 2).mean())


@pytest.mark.parametrize("kind", ["random", "ties", "one sample", "large offset", "constant"])
def test_regression(expect, kind):
    rng = np.random.default_rng(4)
    target = rng.normal(size=(1 if kind == "one sample" else 200, 2)) * (kind != "constant") + 9
    guess = target + rng.normal(size=target.shape)
    shift = 1e9 if kind == "large offset" else 0
    inputs = guess, target = [each.round() if kind == "ties" else each + shift for each in (guess, target)]
    tensors, columns = [torch.tensor(each) for each in inputs], list(zip(guess.T, target.T, strict=True))
    several = len(target) > 1
    values = {
        "MeanError": np.mean(guess - target),
        "MeanAbsoluteError": sk.mean_absolute_error(target, guess),
        "MeanSquaredError": sk.mean_squared_error(target, guess),
        "RootMeanSquaredError": sk.root_mean_squared_error(target.ravel(), guess.ravel()),
        "MeanSquaredLogError": sk.mean_squared_log_error(target, guess),
        "MeanAbsolutePercentageError": sk.mean_absolute_percentage_error(target, guess),
        "SymmetricMeanAbsolutePercentageError": tm.symmetric_mean_absolute_percentage_error(*tensors),
        "MaximumError": sk.max_error(target.ravel(), guess.ravel()),
        "CosineSimilarity": np.diag(sk.pairwise.cosine_similarity(guess, target)).mean(),
        "MeanPairwiseDistance": np.mean([spatial.distance.minkowski(*pair, 3) for pair in zip(*inputs, strict=True)]),
        "MedianAbsoluteError": sk.median_absolute_error(target, guess),
        "MedianAbsolutePercentageError": sk.median_absolute_error(target / target, guess / target),
        "R2Score": sk.r2_score(target, guess),
        "RelativeSquaredError": 1 - sk.r2_score(target, guess, force_finite=False),
        "RelativeAbsoluteError": np.mean(
            [sk.mean_absolute_error(t, g) / np.abs(t - t.mean()).mean() for g, t in columns]
        ),
        "PearsonCorrelation": np.mean([stats.pearsonr(*each)[0] for each in columns]) if several else np.nan,
        "SpearmanCorrelation": np.mean([stats.spearmanr(*each)[0] for each in columns]),
        "KendallCorrelation": np.mean([stats.kendalltau(*each)[0] for each in columns]),
    }
    for metric, value in values.items():
        expect(metric, inputs, value, 1e-6 if shift else 1e-9)
    reductions = {"Average": np.mean, "Sum": np.sum, "Minimum": np.min, "Maximum": np.max, "GeometricMean": stats.gmean}
    for metric, oracle in reductions.items():
        expect(metric, [guess], oracle(guess.ravel()))


@pytest.mark.parametrize("k", [1, 3, 20])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["graded", "ties", "one query", "one item each"])
def test_ranking(expect, kind, dtype, k):
    rng = np.random.default_rng(5)
    scores = rng.uniform(1, 4, size=(1 if kind == "one query" else 40, 8))
    scores = (scores.round() if kind == "ties" else scores).astype(dtype)
    given = relevance = rng.choice([0, 0, 0, 0, 0, 0, 0, 0, 1, 3], size=scores.shape)
    relevance[0, 2] = 1
    if kind == "one item each":
        given = rng.integers(8, size=len(scores))
        relevance = np.eye(8)[given]
    untied = scores - 1e-5 * np.arange(8) * (kind == "ties")  # The earlier item ranks first.
    oracles = {
        "HitRate": tm.retrieval.retrieval_hit_rate,
        "PrecisionAtK": tm.retrieval.retrieval_precision,
        "RecallAtK": tm.retrieval.retrieval_recall,
        "MeanReciprocalRank": tm.retrieval.retrieval_reciprocal_rank,
    }
    for skip in (False, True):
        rows = np.flatnonzero(relevance.any(1) | (not skip))
        for metric, oracle in oracles.items():
            value = np.mean([oracle(torch.tensor(untied[i]), torch.tensor(relevance[i] > 0), top_k=k) for i in rows])
            expect(metric, (scores, given), value, 1e-6, k=k, skip_empty=skip)
        expect("Ndcg", (scores, given), sk.ndcg_score(relevance[rows], untied[rows], k=k), k=k, skip_empty=skip)


def test_r2_of_a_constant_target_is_nan_for_a_nan(expect):
    expect("R2Score", (np.array([1, np.nan, 2, 5]), np.ones(4)), np.nan)


def test_batches_that_take_several_threads_and_pieces(expect):
    rng = np.random.default_rng(8)
    target = rng.normal(100, 1, 70_001).astype(np.float32)
    guess = (target + rng.normal(size=len(target))).round(1).astype(np.float32)
    wide = target.astype(np.float64), guess.astype(np.float64)
    expect("MeanSquaredError", (guess, target), sk.mean_squared_error(*wide))
    expect("R2Score", (guess, target), sk.r2_score(*wide))
    expect("SpearmanCorrelation", (guess - 100, target), stats.spearmanr(guess - 100, target).statistic)

    logits, labels = rng.normal(size=(300, 5000)).astype(np.float32), rng.integers(5000, size=300)
    surprise = torch.nn.functional.cross_entropy(torch.tensor(logits).double(), torch.tensor(labels))
    expect("Perplexity", (logits, labels), surprise.exp(), 1e-6)

    images = [torch.tensor(rng.uniform(0, 2, size=(5, 3, 128, 128))) for _ in range(2)]
    _, padded = tm.image.structural_similarity_index_measure(*images, data_range=2.0, return_full_image=True)
    expect("StructuralSimilarity", [each.numpy() for each in images], padded[..., 5:-5, 5:-5].mean(), 1e-5)


@pytest.mark.parametrize("kind", ["random", "one image", "flat"])
def test_images(expect, kind):
    rng = np.random.default_rng(6)
    target = rng.uniform(0, 2, size=(1 if kind == "one image" else 20, 3, 14, 19)) * (kind != "flat")
    inputs = target + rng.normal(0, 0.2, size=target.shape), target
    tensors = [torch.tensor(each) for each in inputs]
    value = tm.image.peak_signal_noise_ratio(*tensors, data_range=2.0, dim=(1, 2, 3))
    expect("PeakSignalToNoiseRatio", inputs, value, 1e-6)
    _, padded = tm.image.structural_similarity_index_measure(*tensors, data_range=2.0, return_full_image=True)
    expect("StructuralSimilarity", inputs, padded[..., 5:-5, 5:-5].mean(), 1e-6)


@pytest.mark.parametrize(("classes", "loss"), [(4, "cross_entropy"), (2, "cross_entropy"), (2, "bce")])
def test_the_trainer_scores_what_it_predicts(train, binaries, tmp_path, classes, loss):
    rng = np.random.default_rng(7)
    x = rng.normal(size=(400, classes))
    y = (x + rng.normal(size=x.shape)).argmax(1)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", y)
    files = {"input": "x.npy", "target": "y.npy"}
    names = [
        "precision",
        "recall",
        "f1",
        "roc_auc",
        "matthews",
        "confusion_matrix",
        {"type": "recall", "average": "macro", "name": "macro"},
    ]
    config = {"data": {"type": "npy", **files, "validation": files}, "model": "mlp", "loss": loss, "metrics": names}
    run = train(config | ({"classes": {"positive": 0, "threshold": 0.4}} if classes == 2 else {}))
    output = subprocess.run([binaries / "kindling", "predict", run, tmp_path / "x.npy"], capture_output=True, text=True)
    table = np.loadtxt(output.stdout.splitlines(), delimiter=",", skiprows=1)
    guess, chances = table[:, 0], table[:, 1:]
    logged = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
    how = {"pos_label": 0} if classes == 2 else {"average": "macro"}
    for name, value in zip(
        ("precision", "recall", "f1"),
        sk.precision_recall_fscore_support(y, guess, **{"average": "binary"} | how),
        strict=False,
    ):
        assert logged[f"val/{name}"] == pytest.approx(value)
    assert logged["val/macro"] == pytest.approx(sk.balanced_accuracy_score(y, guess))
    assert logged["val/matthews"] == pytest.approx(sk.matthews_corrcoef(y, guess))
    assert logged["val/roc_auc"] == pytest.approx(sk.roc_auc_score(np.eye(classes)[y], chances), abs=1e-4)
    assert logged["val/confusion_matrix"] == sk.confusion_matrix(y, guess).tolist()


@pytest.mark.parametrize("letters", ["BI", "BIES", "I"])
def test_entities_are_those_of_seqeval(letters, expect):
    draw = np.random.default_rng(0)
    tags = ["O", *(f"{letter}-{kind}" for letter in letters for kind in ("PER", "LOC-CITY"))]
    target = draw.integers(len(tags), size=(60, 12))
    prediction = np.where(draw.random(target.shape) < 0.2, draw.integers(len(tags), size=target.shape), target)
    counts = draw.random(target.shape) < 0.7

    def named(labels):
        return [[tags[each] for each in row[kept]] for row, kept in zip(labels, counts, strict=True)]

    value = seqeval.metrics.f1_score(named(target), named(prediction))
    expect("EntityF1", [prediction, np.where(counts, target, -100)], value, tags=tags)
