"""The folder for a device, in Qualcomm's simulator."""

import json
import os
import shutil
import subprocess
import sys
import wave
from pathlib import Path

import npuc
import onnxruntime
import pytest

from tests.decoder.tiny import CONTEXT, convert, random_audio, random_ids, tiny_model, tiny_tokenizer, worst_db

pytestmark = pytest.mark.usefixtures("wheel")


@pytest.fixture(scope="module")
def written(wheel, tmp_path_factory):
    options = {"scheme": "16a4w-block", "max_part_bytes": 40_000, "estimate": True}
    decoder = convert(tiny_model("qwen3"), tokenizer=tiny_tokenizer(), **options)
    return decoder, decoder.save_for_device(tmp_path_factory.mktemp("decoder") / "lm")


def driver_output(folder, argument):
    words = [sys.executable, "-EB", Path(folder, "run_decoder.py"), argument]
    printed = subprocess.run(words, check=True, capture_output=True, text=True, timeout=300).stdout
    return next(line for line in printed.splitlines() if line.startswith("w"))  # Qualcomm's library prints too.


def test_the_simulator_agrees_with_the_host(written):
    decoder, folder = written
    assert len(decoder.compilations) == 2
    assert "mend" not in repr(folder)
    assert [part["device"]["unchecked"] for part in json.loads(folder.to_json())["parts"].values()] == [[], []]
    loaded, ids = npuc.load(folder), random_ids(CONTEXT)
    assert worst_db(decoder.logits(ids), loaded.logits(ids)) > 30
    assert repr(loaded) == repr(decoder)


def test_blocks_run_on_integers(written):
    """The estimate has no cost for blocks that run in fp16."""
    figures = written[0].figures
    assert figures.cycles_per_token > 0 and figures.uncosted_ops == 0


def test_the_python_driver_needs_nothing_of_npuc(written):
    prompt = "w5 " * (CONTEXT - 3)
    assert driver_output(written[1], prompt) == npuc.load(written[1]).generate(prompt) != ""


@pytest.mark.skipif("ONNXRUNTIME_INCLUDE" not in os.environ, reason="the wheel has no headers; name their folder")
def test_the_cpp_driver_gives_the_same_tokens(written, converted, tmp_path):
    import onnxruntime_qnn as qnn

    libraries = Path(onnxruntime.__file__).parent / "capi"
    (tmp_path / "libonnxruntime.so.1").symlink_to(library := next(libraries.glob("libonnxruntime.so.*")))
    build = ["c++", "-std=c++17", "-isystem", os.environ["ONNXRUNTIME_INCLUDE"], Path(written[1], "run_decoder.cpp")]
    subprocess.run([*build, library, f"-Wl,-rpath,{tmp_path}:{libraries}", "-o", "run"], cwd=tmp_path, check=True)

    def tokens_from(folder, *prompt):
        words = ["./run", folder, qnn.get_library_path(), qnn.get_qnn_htp_path(), "4", *map(str, prompt)]
        printed = subprocess.run(words, cwd=tmp_path, check=True, capture_output=True, text=True, timeout=300).stdout
        return [int(word) for line in printed.splitlines() if line[:1].isdigit() for word in line.split()]

    ids, audio = random_ids(11), random_audio(9000)
    assert tokens_from(written[1], *ids) == npuc.load(written[1]).generate(ids, 4) != []
    audio.tofile(tmp_path / "audio.raw")
    whisper = npuc.load(converted("whisper")[1].save_for_device(tmp_path / "asr", check=False))
    assert whisper.decode(tokens_from("asr", "audio.raw")) == whisper.generate(audio, 4) != ""


def test_a_changed_file_is_refused(written, tmp_path):
    folder = shutil.copytree(written[1], tmp_path / "lm")
    (folder / "embedding.bin").write_bytes(b"short")
    with pytest.raises(npuc.Error, match=r"embedding\.bin' is not the file"):
        npuc.load(folder).logits([3])


def test_an_arch_is_no_target_for_a_folder(tmp_path):
    with pytest.raises(npuc.UsageError, match="for one SoC"):
        convert(tiny_model("gpt2"), target="v75").save_for_device(tmp_path / "lm")
    assert not list(tmp_path.iterdir())


def test_the_command_takes_whisper_from_a_folder_to_a_folder(command, tmp_path):
    tiny_model("whisper").save_pretrained(tmp_path / "model")
    tiny_tokenizer().save_pretrained(tmp_path / "model")
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes((random_audio() * 32767).astype("<i2").tobytes())
    flags = "--calibration a.wav --prompt a.wav --context 6 --target SM8650 --no-estimate --threads 1 -o asr --json"
    done = subprocess.run([command, "decoder", "model", *flags.split()], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["parts"] == ["encoder", "decoder"] and found["perplexity"] is None
    assert [driver_output(tmp_path / "asr", tmp_path / "a.wav")] == found["generated"] != [""]
