"""A residual network that tells the direction of noisy stripes."""

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.optim.lr_scheduler import OneCycleLR

device = "cpu"
STEPS = 30


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.relu = nn.ReLU(inplace=True)
        self.shortcut = nn.Sequential()
        if stride != 1 or inputs != outputs:
            self.shortcut = nn.Sequential(
                nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
            )

    def forward(self, x):
        out = self.relu(self.bn1(self.conv1(x)))
        out = self.bn2(self.conv2(out))
        out += self.shortcut(x)
        return self.relu(out)


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(1, 4, kernel_size=3, padding="same")
        self.blocks = nn.Sequential(Block(4, 4, 1), Block(4, 8, 2))
        self.pool = nn.AdaptiveAvgPool2d((1, 1))
        self.fc = nn.Linear(8, 4)
        for m in self.modules():
            if isinstance(m, nn.Conv2d):
                nn.init.kaiming_normal_(m.weight, mode="fan_out", nonlinearity="relu")
            elif isinstance(m, nn.BatchNorm2d):
                nn.init.constant_(m.weight, 1)
                m.bias.data.zero_()

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.stem(x)), 3, stride=2, padding=1)
        return self.fc(torch.flatten(self.pool(self.blocks(x)), 1))


def batch(rng, size=16):
    labels = rng.integers(4, size=size)
    y, x = np.mgrid[:12, :12]
    angle = labels[:, None, None] * np.pi / 4
    images = np.sin(x * np.cos(angle) + y * np.sin(angle)) + rng.normal(0, 0.3, (size, 12, 12))
    return torch.from_numpy(images).float().unsqueeze(1).to(device), torch.tensor(labels).long()


def build():
    return ResNet().to(device)


def train(model):
    rng = np.random.default_rng(0)
    criterion = nn.CrossEntropyLoss(label_smoothing=0.1)
    optimizer = torch.optim.SGD(
        model.parameters(), lr=0.1, momentum=0.9, nesterov=True, weight_decay=5e-4
    )
    scheduler = OneCycleLR(optimizer, max_lr=0.1, total_steps=STEPS)
    losses = []
    model.train()
    for _ in range(STEPS):
        images, labels = batch(rng)
        optimizer.zero_grad()
        loss = criterion(model(images), labels)
        loss.backward()
        optimizer.step()
        scheduler.step()
        losses.append(loss.item())

    model.eval()
    with torch.no_grad():
        images, labels = batch(rng)
        outputs = model(images)
        _, predicted = torch.max(outputs.data, 1)
        wrong = (predicted != labels).sum().item() / labels.size(0)
    return [*losses, criterion(outputs, labels).item(), wrong]


if __name__ == "__main__":
    print(train(build()))
