"""Data sets, and the loader that turns them into batches.

This module stands in for `torch.utils.data`:

    from glassgrad.data import DataLoader, TensorDataset
"""

from glassgrad.data.datasets import Dataset, Subset, TensorDataset, default_collate, random_split
from glassgrad.data.folders import ImageFolder
from glassgrad.data.images import read_image
from glassgrad.data.loader import DataLoader
from glassgrad.data.published import CIFAR10, MNIST, Digits, FashionMNIST
from glassgrad.data.samplers import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from glassgrad.data.transforms import Compose, Normalize, RandomCrop, RandomHorizontalFlip

__all__ = [
    "CIFAR10",
    "MNIST",
    "BatchSampler",
    "Compose",
    "DataLoader",
    "Dataset",
    "Digits",
    "FashionMNIST",
    "ImageFolder",
    "Normalize",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "random_split",
    "read_image",
]
