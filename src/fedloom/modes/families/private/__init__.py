"""Networks under `privacy.epsilon`: solved for from noisy sums, or trained by DP-SGD."""
