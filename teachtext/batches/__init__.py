"""Cached rows as tensors: the one batch builder of training, evaluation, search and `torch_dataset`."""
