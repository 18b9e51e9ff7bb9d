"""The benchmark networks. Each is written once, and is given either library's `nn`."""


def xor(nn):
    return nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 2))


def mlp(nn):
    return nn.Sequential(
        *(nn.Linear(784, 256), nn.ReLU(), nn.Dropout(0.5)),
        *(nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)),
    )


def lenet(nn):
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
    )


def convnet(nn):
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.PReLU(), nn.MaxPool2d(2), nn.Dropout(0.2)),
        *(nn.Flatten(), nn.Linear(3136, 128), nn.LeakyReLU(), nn.Dropout(0.5), nn.Linear(128, 10)),
    )


def vgg(nn):
    layers = []
    for before, width in (3, 32), (32, 64), (64, 128):
        for channels in before, width:
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(2048, 10))


# Each network with the shape of its batch and its number of classes.
WORKLOADS = {
    "xor": (xor, (4, 2), 2),
    "mlp": (mlp, (128, 784), 10),
    "lenet": (lenet, (64, 1, 28, 28), 10),
    "convnet": (convnet, (64, 1, 28, 28), 10),
    "vgg": (vgg, (64, 3, 32, 32), 10),
}
