"""Embeddings from pretrained networks. Each architecture is a module named after its `model_type`."""
