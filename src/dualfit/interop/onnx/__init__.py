"""ONNX graphs of our models: for `dualfit export`, and where skl2onnx has no converter."""
