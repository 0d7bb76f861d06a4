"""Which code is loaded when a wheel carries some, on tiny kernels in a copy of the package."""

import shutil
from pathlib import Path

import pytest

import vsched_kernels
from tests.kernels.tiny_package import COMPILED, MAIN, Package
from vsched_kernels.compiler import processors

PREBUILD = """
from vsched_kernels import prebuild
from vsched_kernels.compiler import shipped

prebuild.prebuild(shipped.FOLDER)
"""
V2 = "+cx16,+popcnt,+sahf,+sse3,+sse4.1,+sse4.2,+ssse3"
V3 = V2 + ",+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave"
V4 = V3 + ",+avx512bw,+avx512cd,+avx512dq,+avx512f,+avx512vl"
# It prints whether the entry counts as compiled, and the folder of the code that it reads. It runs none.
CHOICE = """
import sys
from llvmlite import binding as llvm
from vsched_kernels import caller

llvm.get_host_cpu_features = lambda: llvm.FeatureMap({{f[1:]: f[0] == "+" for f in {host!r}.split(",")}})
sys.addaudithook(lambda event, args: event == "open" and "machine_code" in str(args[0]) and print(args[0]))
print(caller.read.cached)
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    package = Package(tmp_path_factory.mktemp("built"))
    shutil.copy(Path(vsched_kernels.__file__).with_name("prebuild.py"), package.source)
    entries = "from vsched_kernels import caller\nALL_ENTRIES = [caller.read]"
    (package.source / "all_entries.py").write_text(entries)
    package.edit("callee", "    return max", "    if index > 9:\n        raise IndexError\n    return max")
    package.run(code=PREBUILD)
    return package


@pytest.fixture
def package(built, tmp_path):
    package = Package(tmp_path)
    shutil.copytree(built.source, package.source, dirs_exist_ok=True)
    return package


def test_shipped_code_runs_without_numba(package):
    assert package.run(code=MAIN + "print('numba' in sys.modules)") == ["42", "False"]


def test_shipped_code_raises(package):
    assert package.run(10) == ["IndexError"]


def test_shipped_code_serves_other_versions(package):
    other = "import llvmlite, sys\nllvmlite.__version__ = sys.version = 'other'\n"
    assert package.run(code=other + MAIN) == ["42"]


def test_shipped_code_needs_no_cache(package):
    package.cache.write_text("not a folder")
    assert package.run() == ["42"]


@pytest.mark.skipif(processors.architecture() != "x86_64", reason="only x86-64 has levels")
@pytest.mark.parametrize(
    ("host", "settings", "level"),
    [
        pytest.param(V4, {}, "v4", id="AVX-512"),
        pytest.param(V4.replace("+avx512bw", "-avx512bw"), {}, "v3", id="part of AVX-512"),
        pytest.param(V4.replace("+movbe", "-movbe"), {}, None, id="a gap in a lower level"),
        pytest.param(V2, {}, None, id="too old"),
        pytest.param(V3, {"NUMBA_CPU_FEATURES": V4}, "v3", id="a setting adds nothing"),
        pytest.param(V4, {"NUMBA_CPU_FEATURES": V4 + ",-avx512f"}, "v3", id="a setting takes away"),
        pytest.param(V4, {"NUMBA_CPU_NAME": "generic"}, None, id="generic"),
    ],
)
def test_the_fastest_code_that_the_processor_can_run_is_chosen(package, host, settings, level):
    *paths, cached = package.run(code=CHOICE.format(host=host), **settings)
    assert cached == str(level is not None)
    assert [Path(path).parent.name.split("-")[-2] for path in paths] == ([level] if level else [])


def test_code_of_other_sources_is_not_loaded(package):
    package.edit("callee", "STEP = 1", "STEP = 2")
    assert package.run() == [COMPILED, "44"]


def test_damaged_code_is_not_loaded(package):
    for path in package.source.glob("machine_code/*/*"):
        path.write_bytes(path.read_bytes()[:-1])
    assert package.run() == [COMPILED, "42"]


def test_unchecked_code_is_not_loaded_for_bounds_checks(package):
    assert package.run(2) == ["62"]
    assert package.run(2, NUMBA_BOUNDSCHECK="1") == [COMPILED, "IndexError"]


def test_a_warm_up_gives_native_code_which_is_then_preferred(package):
    warm_up = "print(caller.read.stored)\ncaller.read.warm_up()\nprint(caller.read.stored)"
    assert package.run(code=MAIN + warm_up) == ["42", "False", COMPILED, "True"]
    assert package.run(code=CHOICE.format(host=processors.native().features)) == ["True"]
