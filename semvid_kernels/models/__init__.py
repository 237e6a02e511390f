"""Video-token pruning for transformers models."""
