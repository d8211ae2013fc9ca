"""The Fashion-MNIST job on other frameworks. Each runs in an environment of its own."""
