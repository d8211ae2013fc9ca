"""The KFP components, a folder each. `pod` and `outputs` are what their bodies call."""
