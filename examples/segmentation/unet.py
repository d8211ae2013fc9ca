import torch
from torch import nn


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()
    )


class UNet(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.fine = block(1, 8)
        self.coarse = nn.Sequential(nn.MaxPool2d(2), block(8, 8), nn.Upsample(scale_factor=2))
        self.head = nn.Sequential(block(16, 8), nn.Conv2d(8, outputs, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        fine = self.fine(images)
        return self.head(torch.cat([fine, self.coarse(fine)], dim=1))
