"""A PyTorch script that prints the seconds of an epoch: `FOLDER plain|augmented WORKERS`.

`FOLDER` has torchvision's layout. `benchmarks.ported` runs it under both libraries.
"""

import sys
import time

import torch
from torch import nn
from torchvision import datasets, transforms
from workloads import convnet


def main(folder, kind, workers):
    steps = [transforms.ToTensor(), transforms.Normalize((0.286,), (0.353,))]
    if kind == "augmented":
        steps[:0] = transforms.RandomCrop(28, padding=2), transforms.RandomHorizontalFlip()

    start = time.perf_counter()
    data = datasets.FashionMNIST(folder, transform=transforms.Compose(steps))
    loader = torch.utils.data.DataLoader(
        data, batch_size=64, shuffle=True, num_workers=int(workers)
    )
    model, criterion, losses = convnet(nn), nn.CrossEntropyLoss(), []
    optimizer = torch.optim.Adam(model.parameters())
    for images, labels in loader:
        optimizer.zero_grad()
        loss = criterion(model(images), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    print(time.perf_counter() - start, sum(losses[-200:]) / 200)


if __name__ == "__main__":
    main(*sys.argv[1:])
