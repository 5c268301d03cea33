"""Each step takes the graph, a tensor and its shape, and gives a new float tensor.

A step may write a node that is not valid for its operand. ONNX Runtime then refuses it, and the step is left out.
"""

from tests.random_graphs.steps import elementwise, movement, patterns, products, quantized, reductions, windows

FAMILIES = elementwise, movement, patterns, products, quantized, reductions, windows
STEPS = tuple(step for family in FAMILIES for step, weight in family.WEIGHTS.items() for _ in range(weight))
