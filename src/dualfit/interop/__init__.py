"""Models for other libraries: scikit-learn's own classes, and ONNX."""
