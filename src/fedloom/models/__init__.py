"""The model folder, prediction, and one subpackage for each family of models."""
