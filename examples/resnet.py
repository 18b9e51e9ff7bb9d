"""ResNet-18, with the layer names of its published weights. It builds from PyTorch's `nn` too."""

# The statistics of ImageNet's pixels, by which the published weights expect their input scaled.
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def resnet18(nn, classes=1000):
    def conv(before, after, size, stride=1):
        return nn.Conv2d(before, after, size, stride, padding=size // 2, bias=False)

    class Block(nn.Module):
        """Two convolutions, whose result is added to their input."""

        def __init__(self, before, width, stride=1):
            super().__init__()
            self.conv1, self.bn1 = conv(before, width, 3, stride), nn.BatchNorm2d(width)
            self.conv2, self.bn2 = conv(width, width, 3), nn.BatchNorm2d(width)
            self.downsample = nn.Identity()
            if stride > 1:
                shrink = conv(before, width, 1, stride)
                self.downsample = nn.Sequential(shrink, nn.BatchNorm2d(width))

        def forward(self, x):
            change = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
            return (change + self.downsample(x)).relu()

    class ResNet18(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv1, self.bn1 = conv(3, 64, 7, stride=2), nn.BatchNorm2d(64)
            self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
            self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
            self.layer2 = nn.Sequential(Block(64, 128, stride=2), Block(128, 128))
            self.layer3 = nn.Sequential(Block(128, 256, stride=2), Block(256, 256))
            self.layer4 = nn.Sequential(Block(256, 512, stride=2), Block(512, 512))
            self.fc = nn.Linear(512, classes)

        def features(self, x):
            """512 maps of 7 x 7 for an image of 224 x 224."""
            x = self.maxpool(self.bn1(self.conv1(x)).relu())
            return self.layer4(self.layer3(self.layer2(self.layer1(x))))

        def head(self, maps):
            return self.fc(maps.mean((2, 3)))

        def forward(self, x):
            return self.head(self.features(x))

    return ResNet18()


def weights_file():
    """The path of timm's ImageNet weights (47 MB, Apache 2.0), downloaded on first use."""
    from huggingface_hub import hf_hub_download

    return hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
