"""ONNX models, read for their shapes alone into the graph that TOSA models have too."""
