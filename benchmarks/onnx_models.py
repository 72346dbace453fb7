"""ONNX models built with onnx.helper. Their weights are external data that does not exist.

Usage: python -m benchmarks.onnx_models FILE    writes ResNet-50, with its batch size dynamic
"""

import sys
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class Builder:
    """A model under construction. Each method returns the name of the value that it adds."""

    def __init__(self, opset=17):
        self.opset = opset
        self.nodes, self.inputs, self.initializers = [], [], []

    def input(self, shape, element=TensorProto.FLOAT, name=None):
        name = name or f"x{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def weight(self, *shape, element=TensorProto.FLOAT):
        tensor = TensorProto(name=f"w{len(self.initializers)}", data_type=element, dims=shape)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="absent.data")
        self.initializers.append(tensor)
        return tensor.name

    def constant(self, numbers, dtype=np.int64):
        name = f"c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.array(numbers, dtype), name))
        return name

    def add(self, operator, *inputs, results=1, **attributes):
        """With several `results`, gives a list. An operator may be led by its domain."""
        domain, _, operator = operator.rpartition(".")
        names = [f"v{len(self.nodes)}_{k}" for k in range(results)]
        self.nodes.append(helper.make_node(operator, inputs, names, domain=domain, **attributes))
        return names if results > 1 else names[0]

    def model(self, *outputs):
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "main", self.inputs, results, self.initializers)
        sets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=sets)


def resnet50(batch=1):
    """ResNet-50 v1.5 on 224 x 224 images, with its batch norms as nodes of their own."""
    net = Builder()

    def conv(x, inputs, outputs, side, stride=1):
        weights = net.weight(outputs, inputs, side, side)
        x = net.add("Conv", x, weights, strides=[stride] * 2, pads=[side // 2] * 4)
        return net.add("BatchNormalization", x, *(net.weight(outputs) for _ in range(4)))

    x = net.add("Relu", conv(net.input([batch, 3, 224, 224], name="image"), 3, 64, 7, 2))
    x = net.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = net.add("Relu", conv(x, channels, width, 1))
            y = conv(net.add("Relu", conv(y, width, width, 3, stride)), width, 4 * width, 1)
            shortcut = x if block else conv(x, channels, 4 * width, 1, stride)
            x, channels = net.add("Relu", net.add("Add", y, shortcut)), 4 * width
    x = net.add("Flatten", net.add("GlobalAveragePool", x))
    return net.model(net.add("Gemm", x, net.weight(1000, 2048), net.weight(1000), transB=1))


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(resnet50("batch").SerializeToString())
