"""Hidden units (ReLU, Leaky ReLU, PReLU), and output units, each with the loss that suits it."""

import matplotlib.pyplot as plt
from common import SEEDS, accuracy, save, spread, train

import glassgrad as gg
from glassgrad import nn
from glassgrad.data import Digits

(x, digit), (test_x, test_digit) = (
    (images.flatten(1), labels) for images, labels in (Digits()[:], Digits(train=False)[:])
)
figure, panels = plt.subplots(1, 4, figsize=(13, 3), layout="constrained")

# Hidden units differ only below 0: flat, a fixed slope of 0.01, or a slope that is learned.
units = {"ReLU": nn.ReLU, "Leaky ReLU": nn.LeakyReLU, "PReLU": lambda: nn.PReLU(32)}
styles = {
    "ReLU": {"color": "C0", "lw": 4},
    "Leaky ReLU": {"color": "C1", "ls": "--"},
    "PReLU": {"color": "C2", "lw": 0.5, "zorder": 1},
}
for name, unit in units.items():
    scores = []
    for seed in SEEDS:
        gg.manual_seed(seed)
        model = nn.Sequential(nn.Linear(64, 32), unit(), nn.Linear(32, 10))
        train(model, (x, digit), epochs=60)
        scores.append(accuracy(model, (test_x, test_digit)))
    print(f"{name:11} test accuracy {spread(scores)}")
    z = gg.linspace(-2, 1, 31)
    curves = model[1](z[:, None].expand(31, 32)).numpy()
    panels[0].plot(z.numpy(), curves, **styles[name])[0].set_label(name)
slopes = model[1].weight
print(f"PReLU's 32 slopes began at 0.25, and now run from {slopes.min():.2f} to {slopes.max():.2f}")
panels[0].set(title="hidden units", xlabel="input")
panels[0].legend()


def outputs(count, target, loss):
    """A network's last linear layer, on the test set. The loss applies the sigmoid or softmax."""
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, count))
    train(model, (x, target), epochs=60, loss=loss)
    return gg.predict(model, test_x).squeeze(1)


# A linear unit gives any number, and goes with the squared error.
value = outputs(1, digit.float()[:, None], nn.MSELoss())
print(f"linear  + squared error: the digit's value, off by {(value - test_digit).abs().mean():.2f}")
panels[1].scatter(test_digit.numpy(), value.numpy(), s=8, alpha=0.4)
panels[1].set(title="linear: what value?", xlabel="digit", ylabel="output", xticks=range(10))

# A sigmoid gives the chance of yes, and goes with binary cross-entropy.
odd = test_digit % 2 == 1
chance = outputs(1, (digit % 2).float()[:, None], nn.BCEWithLogitsLoss()).sigmoid()
print(f"sigmoid + binary cross-entropy: odd or even, {gg.training.accuracy(chance, odd):.1%}")
panels[2].hist([chance[~odd].numpy(), chance[odd].numpy()], label=["even", "odd"], log=True)
panels[2].set(title="sigmoid: is it odd?", xlabel="output", ylabel="images")
panels[2].legend()

# A softmax shares a chance of 1 among the classes, and goes with cross-entropy.
chances = outputs(10, digit, nn.CrossEntropyLoss()).softmax(1)
print(f"softmax + cross-entropy: which digit, {gg.training.accuracy(chances, test_digit):.1%}")
hardest = chances.amax(1).argmin()
panels[3].bar(range(10), chances[hardest].numpy())
panels[3].set(title=f"softmax: the least sure, a {test_digit[hardest]}", xticks=range(10))
save(figure, "units.png")
