"""From a seed to a model."""

from dataclasses import dataclass, replace

import numpy as np
from onnx import helper

from tests.acceptance.net import FLAVOURS, Flavour, Net, session_for
from tests.random_graphs.graph import Growing, NotApplicable, need
from tests.random_graphs.steps import STEPS

MOST_ELEMENTS = 10_000
LARGEST_VALUE = 200  # so that an 8-bit step stays under 1
FORMS = FLAVOURS | {"s16": Flavour(np.int16), "mixed": Flavour(np.uint8)}


def declared(name, like):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(like.dtype), like.shape)


def model_of(net, nodes, feeds, outputs):
    """The outputs have no types."""
    read = {name for node in nodes for name in node.input}
    constants = [constant for constant in net.constants if constant.name in read]
    untyped = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "random", [declared(*feed) for feed in feeds.items()], untyped, constants)
    opsets = [helper.make_opsetid("", net.opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


class Rehearsal:
    """Runs each step in float as it is added. That gives its shape and its ranges, or shows it to be invalid."""

    def __init__(self, g):
        self.g, self.values = g, {}

    def attempt(self, step):
        net = self.g.net
        lists = net.nodes, net.constants, net.points
        lengths, feeds, weights = [len(each) for each in lists], dict(net.feeds), dict(self.g.weights)
        try:
            return self.run(step(), net.nodes[lengths[0] :])
        except NotApplicable:
            for each, length in zip(lists, lengths, strict=True):
                del each[length:]
            net.feeds, self.g.weights = feeds, weights
            return None

    def run(self, result, nodes):
        net = self.g.net
        self.values |= net.feeds
        # A weight may be shared with an earlier step, and of a type that NumPy lacks.
        weights = {weight.name for weight in self.g.weights.values()}
        written = [name for node in nodes for name in node.output if name]
        wanted = [name for name in written if name == result or name in weights or name in net.points]
        if wanted:
            read = {name for node in nodes for name in node.input} - set(written)
            feeds = {name: value for name, value in self.values.items() if name in read}
            try:
                results = session_for(model_of(net, nodes, feeds, wanted)).run(wanted, feeds)
            except Exception as error:  # ONNX Runtime's refusals have no common base.
                raise NotApplicable from error
            need(all(0 < r.size <= MOST_ELEMENTS and np.abs(r).max() <= LARGEST_VALUE for r in results))
            self.values |= dict(zip(wanted, results, strict=True))
        need(result in self.values and self.values[result].dtype == np.float32)
        return result


@dataclass(frozen=True)
class Recipe:
    seed: int
    form: str
    steps: tuple[int, ...]  # Each seeds one step, so any of them can be left out.

    @staticmethod
    def of(seed):
        rng = np.random.default_rng(seed)
        return Recipe(seed, str(rng.choice(["float", "float", *FORMS])), tuple(range(1, rng.integers(3, 12))))

    def start(self, flavour, observed=()):
        net = Net(flavour, self.seed, observed)
        net.opset = 21 if self.seed % 3 else 24
        return Growing(net, skips_pairs=self.seed % 4 == 0, has_odd_weights=self.seed % 5 == 0)

    def take_step(self, g, step):
        g.rng, g.net.rng = (np.random.default_rng([self.seed, part, step]) for part in (1, 2))
        mixed = g.choice(np.uint8, np.uint8, np.uint16, np.uint16, np.int8, np.int16)
        if self.form == "mixed" and g.net.flavour.activations:
            g.net.flavour = replace(g.net.flavour, activations=mixed)
        if step == 0:
            sizes = [g.choice(1, 1, 2), g.choice(1, 3, 4, 6, 8, 17, 33), *g.integers(1, g.choice(4, 7, 11), 3)]
            rank = g.choice(1, 2, 3, 3, 3, 4, 4, 4, 5)
            return g.net.input(*(sizes[:rank] if rank < 5 else [min(size, 6) for size in sizes]))
        x = g.pick()
        return g.choice(*STEPS)(g, x, g.shapes[x])

    def build(self):
        """Gives the graph as it grew, and its model."""
        probe, shapes = self.start(Flavour()), {}
        rehearsal = Rehearsal(probe)
        for step in (0, *self.steps):
            if result := rehearsal.attempt(lambda step=step: self.take_step(probe, step)):
                probe.tensors.append(result)
                shapes[step] = probe.shapes[result] = rehearsal.values[result].shape

        g = self.start(FORMS[self.form], [rehearsal.values[name] for name in probe.net.points])
        outputs = {}
        for step, shape in shapes.items():
            result = self.take_step(g, step)
            g.tensors.append(result)
            g.shapes[result] = shape
            if g.chance(0.15) or step == max(shapes):
                outputs[result] = np.empty(shape, np.float32)
        model = model_of(g.net, g.net.nodes, g.net.feeds, [])
        model.graph.output.extend(declared(*output) for output in outputs.items())
        return g, model
