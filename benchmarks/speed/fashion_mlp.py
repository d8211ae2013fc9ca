"""The benchmark's mlp as a user would write it."""

from torch import Tensor, nn
from torch.nn import functional


class Perceptron(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(784, 200), nn.Linear(200, 200)
        self.last = nn.Linear(200, 10)

    def forward(self, images: Tensor) -> Tensor:
        values = functional.relu(self.first(images.view(-1, 784)))
        scores: Tensor = self.last(functional.relu(self.second(values)))
        return scores
