"""PyTorch modules: linear, mlp and the user's own. Sites send changes of the weights."""
