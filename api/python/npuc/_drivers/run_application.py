"""Runs the application in this folder. It needs NumPy, ONNX Runtime and its QNN provider.

    outputs = Application("voice").run(None, feed)  # as an onnxruntime.InferenceSession
    python run_application.py inputs.npz outputs.npz

manifest.json lists the steps. In their shapes, a name such as "n" is a length that varies.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Step = dict[str, Any]
Values = dict[str, Any]


def lengths_at(step: Step, n: int) -> dict[str, int]:
    lengths = dict.fromkeys(step["lengths"], n)
    for name, length in step["lengths"].items():
        for times, plus, over in length["stages"]:
            lengths[name] = (lengths[name] * times + plus) // over
    return lengths


def fitting_lengths(step: Step, values: Values) -> dict[str, int] | None:
    """None if the NPU's models were not made for these inputs."""
    shapes = {name: list(values[name].shape) for name in step["inputs"]}
    shapes |= {name: values[name].tolist() for name in step["shapes_read"]}
    wanted = step["inputs"] | step["shapes_read"]
    if any(len(shapes[name]) != len(dims) for name, dims in wanted.items()):
        return None
    lengths = {}
    if step["length_of"]:
        name, axis = step["length_of"]
        n = shapes[name][axis]
        if n < step["shortest"] or (step["kind"] == "buckets" and n > step["lengths"]["n"]["fed"][-1]):
            return None
        lengths = lengths_at(step, n)
    pairs = [pair for name, dims in wanted.items() for pair in zip(dims, shapes[name], strict=True)]
    pairs += [(a, lengths[b]) for a, b in step["equal"]]
    return lengths if all(dim is None or lengths.get(dim, dim) == size for dim, size in pairs) else None


def pieces(step: Step, values: Values, lengths: dict[str, int]) -> Iterator[tuple[int, Values]]:
    """Each run on the NPU: which model, and its inputs. Past the end they are zero."""
    model, count = 0, 1
    if step["kind"] == "buckets":
        model = sum(size < lengths["n"] for size in step["lengths"]["n"]["fed"])
    elif step["kind"] == "windows":
        window, hop = step["lengths"]["n"]["fed"][0], step["lengths"]["n"]["hop"]
        count += max(lengths["n"] - window + hop - 1, 0) // hop
    fed = {name: length["fed"][model] for name, length in step["lengths"].items()}
    sources = {name: values[name] for name in step["inputs"]}
    sources |= {name: np.ones([lengths.get(d, d) for d in dims], np.float32) for name, dims in step["masks"].items()}
    for index in range(count):
        starts = {name: index * length["hop"] for name, length in step["lengths"].items()}
        feed = {}
        for name, dims in (step["inputs"] | step["masks"]).items():
            part = sources[name][(*(slice(starts.get(d, 0), starts.get(d, 0) + fed.get(d, d)) for d in dims), ...)]
            feed[name] = np.zeros([fed.get(dim, dim) for dim in dims], part.dtype)
            feed[name][tuple(map(slice, part.shape))] = part
        yield model, feed


def run_region(step: Step, values: Values, lengths: dict[str, int], session: Callable[[int], Any]) -> Values:
    """A window's results overwrite those of the window before, from where they are right."""
    results = {
        name: np.array([lengths.get(d, d) for d in dims], np.int64) for name, dims in step["shapes_written"].items()
    }
    for index, (model, feed) in enumerate(pieces(step, values, lengths)):
        starts = {name: index * length["hop"] for name, length in step["lengths"].items()}
        for name, piece in zip(step["outputs"], session(model).run(list(step["outputs"]), feed), strict=True):
            dims, skip = step["outputs"][name], step["skips"][name] if index else 0
            if index == 0:
                results[name] = np.empty([lengths.get(dim, dim) for dim in dims], piece.dtype)
            source, target = [], []
            for dim, size in zip(dims, piece.shape, strict=True):
                start, begin = (starts[dim], skip) if dim in lengths else (0, 0)
                end = max(min(size, lengths.get(dim, dim) - start), begin)
                source.append(slice(begin, end))
                target.append(slice(start + begin, start + end))
            results[name][tuple(target)] = piece[tuple(source)]
    return results


def run_step(step: Step, values: Values, session: Callable[[str], Any]) -> Values:
    """`session` opens a file of the folder."""
    if "models" in step and (lengths := fitting_lengths(step, values)) is not None:
        return run_region(step, values, lengths, lambda model: session(step["models"][model]))
    if step["model"] is None:
        raise ValueError(f"the inputs must have the shapes {step['inputs']}")
    feed = {name: values[name] for name in step["reads"]}
    return dict(zip(step["writes"], session(step["model"]).run(step["writes"], feed), strict=True))


class Application:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.manifest = json.loads((self.folder / "manifest.json").read_text())
        self.sessions: dict[str, Any] = {}

    def session(self, name: str) -> Any:
        """A model is opened when it is first needed."""
        import qnn_session

        if name not in self.sessions:
            path = str(self.folder / name)
            models = sum(len(step["models"]) for step in self.manifest["steps"] if name in step.get("models", []))
            self.sessions[name] = qnn_session.open_on_npu(path, models > 1) if models else qnn_session.open_on_cpu(path)
        return self.sessions[name]

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        values = dict(input_feed)
        for step in self.manifest["steps"]:
            values |= run_step(step, values, self.session)
        return [values[name] for name in output_names or [port["name"] for port in self.manifest["outputs"]]]


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: python run_application.py INPUTS.npz OUTPUTS.npz")
    application = Application(Path(__file__).parent)
    outputs = application.run(None, np.load(sys.argv[1]))
    names = [port["name"] for port in application.manifest["outputs"]]
    np.savez(sys.argv[2], **dict(zip(names, outputs, strict=True)))
