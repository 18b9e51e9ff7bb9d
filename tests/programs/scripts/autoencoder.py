"""A convolutional autoencoder that takes the noise off pictures of blobs."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn, optim
from torch.optim.lr_scheduler import StepLR


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(1, 4, 3, stride=2, padding=1),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Conv2d(4, 8, 3, padding=1),
            nn.ELU(),
            nn.AvgPool2d(2),
            nn.Flatten(),
            nn.Linear(8 * 3 * 3, 6),
        )
        self.decoder = nn.Sequential(
            nn.Linear(6, 8 * 3 * 3),
            nn.PReLU(),
            nn.Unflatten(1, (8, 3, 3)),
            nn.ConvTranspose2d(8, 4, 3, stride=2, padding=1, output_padding=1),
            nn.SiLU(),
            nn.Upsample(scale_factor=2),
            nn.Conv2d(4, 1, 3, padding=1),
            nn.Sigmoid(),
        )

    def forward(self, x):
        code = self.encoder(x)
        return self.decoder(code), code


def build():
    return Autoencoder()


def train(model):
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:12, :12]
    centers = rng.uniform(3, 9, (2, 48, 1, 1, 1))
    blobs = np.exp(-((x - centers[0]) ** 2 + (y - centers[1]) ** 2) / 6)
    clean = torch.tensor(blobs, dtype=torch.float32)
    criterion = nn.BCELoss()
    optimizer = optim.Adam(model.parameters(), lr=5e-3, weight_decay=1e-5)
    scheduler = StepLR(optimizer, step_size=4, gamma=0.7)
    losses = []
    for _ in range(10):
        order = torch.from_numpy(rng.permutation(len(clean)))
        for images in clean[order].split(12):
            noise = torch.tensor(rng.normal(0, 0.1, images.shape), dtype=images.dtype)
            output, code = model(torch.clamp(images + noise, 0.0, 1.0))
            loss = criterion(output, images) + F.mse_loss(output, images)
            loss += 1e-3 * code.abs().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        scheduler.step()
    return losses


if __name__ == "__main__":
    print(train(build()))
