"""The layers of pretrained networks."""
