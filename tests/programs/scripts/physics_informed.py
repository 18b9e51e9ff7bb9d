"""A network that solves Burgers' equation, u_t + u u_x = nu u_xx, from u(x, 0) = -sin(pi x)."""

import numpy as np
import torch
import torch.nn as nn

NU = 0.1


class Solution(nn.Module):
    def __init__(self, sizes=(2, 16, 16, 1)):
        super().__init__()
        self.layers = nn.ModuleList()
        for i in range(len(sizes) - 1):
            self.layers.append(nn.Linear(sizes[i], sizes[i + 1]))
            nn.init.xavier_normal_(self.layers[i].weight, gain=nn.init.calculate_gain("tanh"))
            nn.init.zeros_(self.layers[i].bias)

    def forward(self, x, t):
        h = torch.cat([x, t], dim=1)
        for layer in self.layers[:-1]:
            h = torch.tanh(layer(h))
        return self.layers[-1](h)


def derivative(u, x):
    return torch.autograd.grad(u, x, torch.ones_like(u), create_graph=True)[0]


def build():
    return Solution()


def train(model):
    rng = np.random.default_rng(0)
    x = torch.tensor(rng.uniform(-1, 1, (64, 1)), dtype=torch.float32, requires_grad=True)
    t = torch.tensor(rng.uniform(0, 1, (64, 1)), dtype=torch.float32, requires_grad=True)
    line = torch.linspace(-1, 1, 20)[:, None]
    mse = nn.MSELoss()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

    def closure():
        optimizer.zero_grad()
        u = model(x, t)
        u_x = derivative(u, x)
        residual = derivative(u, t) + u * u_x - NU * derivative(u_x, x)
        start = mse(model(line, torch.zeros_like(line)), -torch.sin(torch.pi * line))
        walls = sum(model(torch.full_like(t, side), t).pow(2).mean() for side in (-1.0, 1.0))
        loss = torch.mean(residual**2) + start + walls
        loss.backward()
        return loss

    return [optimizer.step(closure).item() for _ in range(60)]


if __name__ == "__main__":
    print(train(build()))
