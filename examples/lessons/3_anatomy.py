"""Anatomy of a CNN: one digit through convolution, ReLU, pooling, flatten and a dense layer."""

import matplotlib.pyplot as plt
from common import accuracy, save, train

import glassgrad as gg
from glassgrad import nn
from glassgrad.data import Digits

conv, dense = nn.Conv2d(1, 6, 3, padding=1), nn.Linear(6 * 4 * 4, 10)
model = nn.Sequential(conv, nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), dense)
train(model, Digits(), epochs=40, lr=0.01)

test = Digits(train=False)
image, label = test[1:2]
convolved = conv(image)  # Each filter slides over the image, and makes one map.
rectified = convolved.relu()  # What is negative becomes 0.
largest = nn.MaxPool2d(2)(rectified)  # The strongest response in each 2 x 2 square.
averaged = nn.AvgPool2d(2)(rectified)  # The alternative, which this model does not use.
flat = largest.flatten(1)  # Row by row, map after map.
chances = dense(flat).softmax(1)

rows = {
    "filters": conv.weight[:, 0],
    "convolution": convolved[0],
    "ReLU": rectified[0],
    "max pool": largest[0],
    "average pool": averaged[0],
}
grid = [["image", *[f"{name} {n}" for n in range(6)]] for name in rows]
grid += [["image", *["flatten"] * 6], ["image", *["dense"] * 6]]
figure, panels = plt.subplot_mosaic(
    grid, figsize=(8, 6), height_ratios=[1] * 5 + [0.3, 1], layout="constrained"
)
panels["image"].imshow(image[0, 0].numpy(), "Greys")
panels["image"].set(title="image", anchor="NW", xticks=[], yticks=[])
strongest = convolved.abs().max().item()
for name, maps in rows.items():
    top = maps.abs().max().item() if name == "filters" else strongest
    for n, values in enumerate(maps.numpy()):
        panels[f"{name} {n}"].imshow(values, "RdBu_r", vmin=-top, vmax=top)
        panels[f"{name} {n}"].set(xticks=[], yticks=[], ylabel="" if n else name)
panels["flatten"].imshow(flat.numpy(), "RdBu_r", vmin=-strongest, vmax=strongest, aspect="auto")
panels["flatten"].set(xticks=[], yticks=[], ylabel="flatten")
panels["dense"].bar(range(10), chances[0].numpy())
panels["dense"].set(xticks=range(10), ylabel="dense, softmax")
for panel in panels.values():
    panel.yaxis.label.set(rotation=0, ha="right", va="center")

shapes = (image, convolved, largest, flat, chances)
print("Shapes:", " -> ".join(str(t.shape[1:]) for t in shapes))
print(f"This {label.item()} is read as {chances.argmax().item()} ({chances.max():.1%}).")
print(f"Test accuracy: {accuracy(model, test):.1%}")
save(figure, "anatomy.png")

# The same journey, and the way back, in a page where each pixel can be picked.
images, labels = test[1:5]
model.zero_grad()
with gg.capture():
    loss = nn.functional.cross_entropy(model(images), labels)
loss.backward()
print("Page:", gg.draw(loss, model).save("anatomy.html"))
