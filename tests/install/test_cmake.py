"""`cmake --install`, and what the build says when the system lacks something."""

import shutil
import subprocess

import pytest

from tests.acceptance.command import ROOT, call


def configure(source, folder, *flags):
    return subprocess.run(["cmake", "-G", "Ninja", "-S", source, "-B", folder, *flags], capture_output=True, text=True)


def one_line(text):
    return " ".join(text.split())


def test_the_example_builds_outside_the_tree_and_links_no_protobuf(installed, tmp_path):
    source, build = shutil.copytree(ROOT / "examples/cpp", tmp_path / "source"), tmp_path / "build"
    done = configure(source, build, f"-DCMAKE_PREFIX_PATH={installed}", "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--no-as-needed")
    assert done.returncode == 0, done.stderr
    call("cmake", "--build", build)
    context, program = tmp_path / "denoiser.npuc", build / "run_context"
    call(installed / "bin/npuc", "compile", ROOT / "examples/denoiser/16a8w.onnx", "-o", context)

    assert call(program, context).startswith("denoised: 16000 values")
    refused = subprocess.run([program, tmp_path / "absent.npuc"], capture_output=True, text=True)
    assert refused.returncode == 1
    assert "absent.npuc" in refused.stderr

    assert str(ROOT / "build") not in (build / "build.ninja").read_text()
    for listing in (call("ldd", program), call("nm", "-C", *installed.rglob("libnpuc-runtime.a"))):
        assert "fmt" in listing
        assert "protobuf" not in listing
        assert "libonnx" not in listing


@pytest.mark.parametrize(
    ("components", "lacking", "advice"),
    [
        ("", "protobuf", None),
        ("COMPONENTS compiler", "protobuf", "apt-get install libprotobuf-dev"),
        ("", "cpuinfo", "apt-get install libcpuinfo-dev"),
    ],
)
def test_find_package_needs_only_the_libraries_of_what_is_asked_for(installed, tmp_path, components, lacking, advice):
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.20)\nproject(user CXX)\nfind_package(npuc REQUIRED {components})\n"
    )
    done = configure(tmp_path, tmp_path / "build", f"-DCMAKE_PREFIX_PATH={installed}", f"-Dnpuc_{lacking}_LIBRARY=OFF")
    assert (done.returncode == 0) == (advice is None), done.stderr
    assert (advice or "") in one_line(done.stderr)


def test_the_build_names_every_missing_package_in_one_command(tmp_path):
    no_headers = (f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY")
    done = configure(ROOT, tmp_path, *no_headers)
    assert done.returncode != 0
    command = next(line for line in done.stderr.splitlines() if "apt-get install" in line)
    assert {"libonnx-dev", "libprotobuf-dev", "libfmt-dev"} <= set(command.split())
    assert "flatbuffers-compiler" not in command
