"""Makes seeds, and runs libFuzzer on each target. Exits with 1 if it finds anything.

The corpus and the findings stay in the folder, so a later run goes on from there.
"""

from __future__ import annotations

import argparse
import io
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from bench.frontend import backend
from tests.acceptance.cases import CASES
from tests.acceptance.command import DEFAULT_NPUC, ROOT
from tests.acceptance.net import FLAVOURS, build
from tests.random_graphs.recipe import Recipe

LONGEST = {"model": 6000, "context": 40_000, "tensor": 2000, "list": 500, "encodings": 40_000}
LIMITS = "-timeout=10", "-malloc_limit_mb=300", "-rss_limit_mb=3000"


def models() -> Iterator[bytes]:
    for test in backend.all_tests().values():
        model = backend.model_of(test)
        if backend.is_in_scope(model):
            constants = {tensor.name for tensor in model.graph.initializer}
            names = [value.name for value in model.graph.input if value.name not in constants]
            backend.make_static(model, backend.load_arrays(test, "input", names))
            yield model.SerializeToString()
    for case in CASES.values():
        yield from (build(case.graph, FLAVOURS[flavour], 0)[1].SerializeToString() for flavour in case.flavours)
    for recipe in map(Recipe.of, range(300)):
        yield recipe.build()[1].SerializeToString()


def contexts() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in (ROOT / "tests/compatibility/contexts").glob("*.npuc"))
    for model in models():
        if len(model) <= LONGEST["model"]:
            command = [str(DEFAULT_NPUC), "compile", "/dev/stdin", "-o", "/dev/stderr"]
            done = subprocess.run(command, input=model, capture_output=True, check=False)
            if done.returncode == 0:
                yield done.stderr


def tensors() -> Iterator[bytes]:
    def saved(save: Callable[..., None], *arrays: Any, **named: Any) -> bytes:
        save(file := io.BytesIO(), *arrays, **named)
        return file.getvalue()

    x, ids = np.arange(12).reshape(2, 2, 3), np.arange(4).reshape(2, 1, 2)
    for dtype in ("f2", "f4", ">f4", "f8", "u1", "i2", "i4", ">i8", "u8", "?"):
        for array in (x.astype(dtype), np.asfortranarray(x.astype(dtype)), ids.astype(dtype)):
            yield saved(np.save, array)
    for save in (np.savez, np.savez_compressed):
        yield saved(save, x=x.astype("f4"), ids=ids)
        yield saved(save, x[0].astype("f4"))
        yield saved(save, labels=ids)
    for dtype in ("f2", "f4", "f8", "u1", "i4", "i8", "?"):
        yield numpy_helper.from_array(x.astype(dtype), "x").SerializeToString()
        code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        yield onnx.helper.make_tensor("ids", code, ids.shape, ids.astype(dtype).ravel()).SerializeToString()
    yield bytes(48)


def lists() -> Iterator[bytes]:
    texts = "x.raw\né.raw\n", '#out\r\n%y\r\n"a b.raw" ids.raw # c\r\n', "x:=a b.raw ids:=.\\ids.raw\n", "1\n-1\n20\n"
    yield from (text.encode(codec) for text in texts for codec in ("utf-8", "utf-8-sig", "utf-16"))


def encodings() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in (ROOT / "tests/calibrate/aimet").glob("*.encodings"))


SEEDS = {"model": models, "context": contexts, "tensor": tensors, "list": lists, "encodings": encodings}


def sow(target: str, corpus: Path) -> None:
    seeds = [seed for seed in SEEDS[target]() if len(seed) <= LONGEST[target]]
    corpus.mkdir(parents=True)
    for index, seed in enumerate(seeds):
        (corpus / f"seed-{index}").write_bytes(seed)


def fuzz(fuzzer: Path, target: str, folder: Path, minutes: float) -> bool:
    corpus, log = folder / target, folder / f"{target}.log"
    if not corpus.exists():
        sow(target, corpus)
    options = f"-max_total_time={minutes * 60:.0f}", f"-max_len={LONGEST[target]}", f"-artifact_prefix={corpus}-"
    with log.open("wb") as output:
        environment = os.environ | {"NPUC_FUZZ_TARGET": target}
        command = [str(fuzzer), str(corpus), *options, *LIMITS]
        status = subprocess.run(command, stderr=output, env=environment, cwd=ROOT, check=False).returncode
    done = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", log.read_text(errors="replace"))
    print(f"{target}: {int(done[1]):,} inputs, {int(done[2]):,} edges" if done else f"{target}: see {log}", flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/fuzz.sh", description=__doc__)
    parser.add_argument("--target", choices=SEEDS, action="append", help="by default, all of them")
    parser.add_argument("--minutes", type=float, default=15, help="for each target")
    parser.add_argument("--folder", type=Path, default=ROOT / "build-address" / "fuzzing")
    parser.add_argument("--fuzzer", type=Path, default=ROOT / "build-address" / "tests" / "fuzz" / "fuzzer")
    args = parser.parse_args()
    results = [fuzz(args.fuzzer, target, args.folder.resolve(), args.minutes) for target in args.target or SEEDS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
