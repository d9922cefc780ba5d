"""Encoders with int8 matrix products, which ONNX Runtime runs on a CPU without transformers."""
