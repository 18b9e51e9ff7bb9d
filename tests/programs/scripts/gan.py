"""A Wasserstein GAN whose critic has a gradient penalty, on small pictures of ramps."""

import numpy as np
import torch
import torch.nn as nn
from torch import autograd

BATCH, LATENT = 16, 4


def build():
    generator = nn.Sequential(
        nn.Linear(LATENT, 32, bias=False),
        nn.BatchNorm1d(32),
        nn.ReLU(True),
        nn.Unflatten(1, (8, 2, 2)),
        nn.ConvTranspose2d(8, 1, 4, 2, 1),
        nn.Tanh(),
    )
    critic = nn.Sequential(
        nn.Conv2d(1, 8, 3, 2, 1),
        nn.LayerNorm([8, 2, 2]),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Flatten(),
        nn.Linear(32, 1, bias=False),
    )

    def initialise(m):
        if m.__class__.__name__.startswith("Conv"):
            nn.init.normal_(m.weight.data, 0.0, 0.1)

    return nn.ModuleDict({"generator": generator, "critic": critic}).apply(initialise)


def gradient_penalty(critic, real, fake, share):
    share = share.view(-1, 1, 1, 1).expand_as(real)
    mixed = (share * real + (1 - share) * fake).requires_grad_(True)
    scores = critic(mixed)
    slopes = autograd.grad(
        outputs=scores,
        inputs=mixed,
        grad_outputs=torch.ones_like(scores),
        create_graph=True,
        retain_graph=True,
    )[0]
    return ((slopes.view(slopes.size(0), -1).norm(2, dim=1) - 1) ** 2).mean()


def train(model):
    rng = np.random.default_rng(0)
    generator, critic = model["generator"], model["critic"]
    opt_g = torch.optim.Adam(generator.parameters(), lr=1e-2, betas=(0.5, 0.9))
    opt_c = torch.optim.RMSprop(critic.parameters(), lr=2e-3)

    def draw(*shape):
        return torch.tensor(rng.random(shape), dtype=torch.float32)

    losses = []
    for _ in range(30):
        for _ in range(2):
            real = torch.linspace(-0.8, 0.6, 16).reshape(1, 1, 4, 4) + 0.2 * draw(BATCH, 1, 1, 1)
            fake = generator(draw(BATCH, LATENT)).detach()
            penalty = gradient_penalty(critic, real, fake, draw(BATCH))
            critic_loss = torch.mean(critic(fake)) - torch.mean(critic(real)) + 10 * penalty
            critic.zero_grad()
            critic_loss.backward()
            opt_c.step()

        opt_g.zero_grad()
        fake = generator(draw(BATCH, LATENT))
        generator_loss = -critic(fake).mean()
        generator_loss.backward()
        opt_g.step()
        losses.append([critic_loss.item(), generator_loss.item(), penalty.item()])
        losses[-1].insert(0, (fake - real).abs().mean().item())
    return losses


if __name__ == "__main__":
    print(train(build()))
