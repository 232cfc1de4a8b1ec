"""One network's shape, its starting weights, its tensors and its ONNX."""
