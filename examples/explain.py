"""Show where ResNet-18 looks in a photograph, by saliency and by Grad-CAM."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
from huggingface_hub import hf_hub_download
from matplotlib.cbook import get_sample_data
from resnet import MEAN, STD, resnet18, weights_file

import glassgrad as gg
from glassgrad.data import Normalize, read_image

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photo", nargs="?", help="by default, the portrait that Matplotlib bundles")
parser.add_argument("--picture", default="explained.png")
args = parser.parse_args()

try:
    photo = read_image(args.photo or get_sample_data("grace_hopper.jpg", False), 224)
except (OSError, ValueError) as error:
    raise SystemExit(error) from None
model = resnet18(gg.nn).eval().requires_grad_(False)
model.load_state_dict(gg.load(weights_file()))
# The weights come without ImageNet's class names. This other model's settings list them.
settings = Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes()
names = [name.split(",")[0] for name in json.loads(settings)["id2label"].values()]

x = Normalize(MEAN, STD)(photo[None]).requires_grad_()
maps = model.features(x)
logits = model.head(maps)[0]
chances, classes = logits.softmax(0).topk(3)
for chance, label in zip(chances.tolist(), classes.tolist(), strict=True):
    print(f"{chance:6.1%}  {names[label]}")

# One backward pass gives both, since every tensor that we hold gets its gradient.
logits.max().backward()
saliency = x.grad[0].abs().amax(0).numpy()
importance = maps.grad.mean((2, 3), keepdim=True)
grad_cam = (importance * maps).sum(1)[0].relu().numpy()

figure, panels = plt.subplots(1, 3, figsize=(9, 3.3), layout="constrained")
for panel, title in zip(panels, [names[classes[0]], "saliency", "Grad-CAM"], strict=True):
    panel.imshow(photo.permute(1, 2, 0).numpy(), extent=(0, 1, 0, 1))
    panel.set_title(title)
    panel.axis("off")
panels[1].imshow(
    saliency, "inferno", vmax=saliency.mean() + 3 * saliency.std(), extent=(0, 1, 0, 1)
)
panels[2].imshow(grad_cam, "inferno", alpha=0.6, interpolation="bicubic", extent=(0, 1, 0, 1))
figure.savefig(args.picture)
print("Picture:", args.picture)
