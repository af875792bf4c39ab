"""Predictions and targets for each family of metrics. Each function takes the samples, and the width of one."""

import torch

Pair = tuple[torch.Tensor, torch.Tensor]
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]


def classes(samples: int, width: int) -> Pair:
    labels = torch.arange(samples)[torch.randperm(samples)] % width
    return torch.randn(samples, width) + 2 * torch.nn.functional.one_hot(labels, width), labels


def numbers(samples: int, width: int) -> Pair:
    target = torch.randn(samples, width).squeeze(1)
    return target + torch.randn_like(target) + 1, target


def pictures(samples: int, width: int) -> Pair:
    target = torch.rand(samples, 3, width, width)
    return target.lerp(torch.rand_like(target), 0.3), target


def tags(samples: int, width: int) -> Pair:
    scores, labels = classes(samples * width, len(TAGS))
    return scores.view(samples, width, -1).transpose(1, 2), labels.view(samples, width)


def sentences(samples: int, width: int) -> Pair:
    target = torch.randint(1000, (samples, width))
    return target.where(torch.rand(samples, width) < 0.8, 0), target


def boxes(samples: int, width: int) -> Pair:
    corners = 400 * torch.rand(samples, width, 2)
    target = torch.cat([corners, corners + 40 + 60 * torch.rand_like(corners)], 2)
    kinds, scores = torch.randint(5, (samples, width, 1)), torch.rand(samples, width, 1)
    return torch.cat([target + 4 * torch.randn_like(target), scores, kinds], 2), torch.cat([target, kinds], 2)
