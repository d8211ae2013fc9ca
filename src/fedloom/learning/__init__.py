"""Models, local training and prediction: the home of torch."""
