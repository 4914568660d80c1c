"""A gait as ONNX, which a robot's own controller can run."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from groundtrip.policy.gait import PLAIN, GaitShape
from groundtrip.policy.perceptron import Perceptron


def as_onnx(network: Perceptron, shape: GaitShape) -> bytes:
    """From rows of `observation`, in the gait's observation order, to the joints' `target` angles."""
    stepping = np.pad(shape.stepping, ((0, network.sizes[0] - PLAIN), (0, 0)))
    constants = {"mean": network.mean, "deviation": network.deviation, "stepping": stepping, "home": shape.home}
    constants |= {"reach": np.array(shape.reach), "low": shape.limits[:, 0], "high": shape.limits[:, 1]}
    steps = [("Sub", "observation mean", "centered"), ("Div", "centered deviation", "in0")]
    for n, (weights, bias) in enumerate(network.layers):
        constants |= {f"weights{n}": weights, f"bias{n}": bias}
        steps += [("Gemm", f"in{n} weights{n} bias{n}", f"sum{n}"), ("Elu", f"sum{n}", f"in{n + 1}")]
    steps[-1] = ("Mul", f"sum{len(network.layers) - 1} reach", "correction")
    steps += [("Gemm", "observation stepping home", "plain"), ("Add", "plain correction", "wanted")]
    steps += [("Max", "wanted low", "raised"), ("Min", "raised high", "target")]

    nodes = [helper.make_node(kind, inputs.split(), [output]) for kind, inputs, output in steps]
    ends = zip(("observation", "target"), network.sizes, strict=True)
    first, last = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", size]) for name, size in ends)
    stored = [numpy_helper.from_array(values.astype(np.float32), name) for name, values in constants.items()]
    graph = helper.make_graph(nodes, "gait", [first], [last], stored)
    return bytes(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8).SerializeToString()
    )
