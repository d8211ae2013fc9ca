from torch import nn


def build() -> nn.Module:
    layers: list[nn.Module] = [nn.Unflatten(1, (1, 28, 28))]
    for channels in ((1, 16), (16, 32)):
        layers += [nn.Conv2d(*channels, kernel_size=5), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(512, 10))
