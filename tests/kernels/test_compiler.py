"""The compiler and its cache, on tiny kernels in a copy of the package."""

import re

import numpy as np
import pytest

from tests.kernels.tiny_package import COMPILED, MAIN, Package, python
from vsched_kernels import compiler
from vsched_kernels.compiler import Column, Entry, Grid, Id, Struct

# Root may write to any file, so the process is made to see what another user would.
READ_ONLY = """
import os, sys

def refuse(event, args):
    writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.mkdir", "os.utime", "os.rename"):
        raise PermissionError(event)

sys.addaudithook(refuse)
"""


@pytest.fixture
def package(tmp_path):
    return Package(tmp_path)


def test_a_second_process_hits_the_cache(package):
    assert package.run() == [COMPILED, "42"]
    assert package.run() == ["42"]


def test_a_warm_start_does_not_import_numba(package):
    report = MAIN + "print('numba' in sys.modules)"
    assert package.run(code=report) == [COMPILED, "42", "True"]
    assert package.run(code=report) == ["42", "False"]


def test_an_entry_takes_and_returns_each_kind_of_value(package):
    more = """
@entry
def fill(cells: Grid[int], ids: Column[Id], value: int) -> None:
    cells[len(cells) - 1, ids[len(ids) - 1]] = value


@entry
def negative(value: int) -> bool:
    return value < 0
"""
    package.edit("caller", "import entry, kernel", "import Column, Grid, Id, entry, kernel\n" + more)
    use = """
import numpy as np
from vsched_kernels import caller
print(caller.negative(np.int32(-1)), caller.negative(2**40))
cells = np.zeros((2, 3), np.int64)
print(caller.fill(cells, np.array([0, 0, 0, 1], np.int32), -(2**62)), cells.tolist())
"""
    expected = ["True False", f"None [[0, 0, 0], [0, {-(2**62)}, 0]]"]
    assert package.run(code=use) == expected
    # Another build links the kernels as they were lowered, before Numba has compiled anything.
    package.edit("callee", "STEP = 1", "STEP = 2")
    assert package.run(code=use) == expected


def test_a_kernel_may_not_need_numbas_own_helpers(package):
    package.edit("caller", "from vsched_kernels import", "import math\nfrom vsched_kernels import")
    package.edit("caller", "2 * callee.item(table, index)", "int(math.ldexp(1.0, index))")
    with pytest.raises(AssertionError, match="needs numba_ldexp"):
        package.run()


def test_kernels_are_compiled_even_if_numba_is_told_not_to(package):
    assert package.run(NUMBA_DISABLE_JIT="1") == [COMPILED, "42"]


def test_code_for_another_processor_has_its_own_cache(package):
    package.run()
    assert package.run(NUMBA_CPU_NAME="generic") == [COMPILED, "42"]
    assert package.run() == ["42"]


def test_only_the_entry_that_is_called_is_compiled(package):
    report = "print(caller.read.cached, caller.unused.cached)"
    assert package.run(code=MAIN + report) == [COMPILED, "42", "True False"]


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        ("+ STEP", "- STEP", "38"),
        ("STEP = 1", "STEP = 2", "44"),
        ("    first: int\n", "", "42"),
        ("    rows: Column", "    count: int\n    rows: Column", "42"),
        ("index: int) -> int", "index: int) -> bool", "2"),
    ],
    ids=["body", "constant", "record", "struct", "signature"],
)
def test_an_edit_of_a_callee_in_another_file_recompiles(package, old, new, result):
    package.run()
    package.edit("callee", old, new)
    assert package.run() == [COMPILED, result]


def test_an_edit_lowers_only_the_kernels_that_it_changes(package):
    report = """
from vsched_kernels.compiler.backend import lowering
print(lowering._bitcode.cache_info().misses)
"""
    assert package.run(code=MAIN + report) == [COMPILED, "42", "3"]
    package.edit("caller", "2 * callee", "3 * callee")
    assert package.run(code=MAIN + report) == [COMPILED, "63", "1"]


@pytest.mark.parametrize(
    ("use", "constant"),
    [("callee.FACTOR", "2"), ("callee.FACTOR[0]", "(2, 0)"), ("callee.FACTOR[0]", "np.array([2])")],
    ids=["number", "tuple", "array"],
)
def test_an_edit_of_a_constant_in_another_file_recompiles(package, use, constant):
    package.edit("callee", "STEP = 1", f"import numpy as np\nSTEP = 1\nFACTOR = {constant}")
    package.edit("caller", "2 * callee", f"{use} * callee")
    assert package.run() == [COMPILED, "42"]
    package.edit("callee", constant, constant.replace("2", "3"))
    assert package.run() == [COMPILED, "63"]


def test_a_cache_that_cannot_be_created_is_done_without(package):
    package.cache.write_text("not a folder")
    assert package.run() == [COMPILED, "42"]


def test_a_read_only_cache_serves(package):
    package.run()
    assert package.run(code=READ_ONLY + MAIN) == ["42"]


def test_an_entry_that_a_read_only_cache_lacks_is_compiled(package):
    package.run()
    assert package.run(code=READ_ONLY + MAIN + "print(caller.unused(7))") == ["42", "compiling unused", "7"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"",
        lambda stored: stored[: len(stored) // 2],
        lambda stored: stored[:200] + b"?" + stored[201:],
    ],
    ids=["empty", "cut", "changed"],
)
def test_a_damaged_cache_is_repaired(package, damage):
    package.run()
    for path in package.cache.glob("*/*"):
        path.write_bytes(damage(path.read_bytes()))
    assert package.run() == [COMPILED, "42"]
    assert package.run() == ["42"]


def test_bounds_checks_raise_and_have_their_own_cache(package):
    assert package.run(2) == [COMPILED, "62"]
    assert package.run(2, NUMBA_BOUNDSCHECK="1") == [COMPILED, "IndexError"]
    assert package.run(2, NUMBA_BOUNDSCHECK="1") == ["IndexError"]
    assert package.run(2) == ["62"]


def test_an_exception_passes_through_callers_without_bounds_checks(package):
    package.edit("callee", "    return max", "    if index > 1:\n        raise IndexError\n    return max")
    assert package.run(2) == [COMPILED, "IndexError"]


def test_a_switch_calls_the_function_of_a_module_or_else_the_hook(package):
    hook = "def item(table: callee.Table, index: int) -> int:\n    return -1\n\n\n"
    package.edit("caller", "import entry, kernel", "import entry, kernel, layout, switch")
    package.edit("caller", "@kernel", hook + "either = switch([layout, callee], item)\n\n\n@kernel")
    package.edit("caller", "callee.item(table, index)", "either(index, table, 1)")
    assert package.run(0) == [COMPILED, "-2"]
    assert package.run(1) == ["42"]


def test_an_added_field_is_the_same_struct_to_python_and_to_kernels(package):
    added = "class Extra(Struct):\n    step: int\n\n\nextra = add_field(Table, 3, Extra)\n\n\n"
    package.edit("callee", "Struct, outline", "Struct, add_field, outline")
    package.edit("callee", "@outline", added + "@outline")
    package.edit("callee", "+ STEP", "+ extra(table).step")
    code = MAIN.replace("try:", "callee.extra(table).step = 5\ntry:")
    assert package.run(code=code) == [COMPILED, "50"]
    # The reader's own bytecode is as it was, so only its fingerprint can tell that the field has moved.
    package.edit("callee", "    step: int", "    before: int\n    step: int")
    assert package.run(code=code) == [COMPILED, "50"]
    package.edit("callee", "Table, 3", "Table, 0")
    assert package.run(code=code) == [COMPILED, "50"]


@pytest.fixture(scope="module")
def hot_loops(tmp_path_factory):
    """The optimized code of an entry that calls the real hot loops, by function."""
    code = """
        from vsched_kernels.bounds import any_resources, cpu_memory
        from vsched_kernels.nodesets import bitsets
        from vsched_kernels.compiler import I16, Column, entry
        from vsched_kernels.state import State

        @entry
        def loops(s: State, nodes: int, other: int, bounds: Column[I16]) -> None:
            bitsets.intersect(s, nodes, other)
            cpu_memory._compute(s, bounds, nodes)
            any_resources.bound_all(s, nodes, bounds)

        print(loops.compile())
    """
    module = python(code, VSCHED_CACHE_DIR=str(tmp_path_factory.mktemp("cache")))
    functions = re.finditer(r"^define [^@]*@([\w.]+)\(.*?^}", module, re.MULTILINE | re.DOTALL)
    return {found[1].removeprefix("vsched_kernels."): found[0] for found in functions}


def test_hot_loops_use_vector_instructions(hot_loops):
    assert re.search(r"= and <(vscale x )?\d+ x i64>", hot_loops["nodesets.bitsets.intersect"])
    assert re.search(r"= mul (\w+ )*<(vscale x )?\d+ x i16>", hot_loops["bounds.cpu_memory._compute"])
    for name in ("_add_linear_score", "_add_curve_score", "_add_balanced_percent", "_combine"):
        assert re.search(r"= fmul <(vscale x )?\d+ x float>", hot_loops[f"bounds.any_resources.{name}"])


def test_small_kernels_are_inlined(package, hot_loops):
    assert "caller.doubled(" not in "".join(package.run(code=MAIN + "print(caller.read.compile())"))
    assert not re.search(r"call .*@vsched_kernels", hot_loops["bounds.cpu_memory._compute"])


def test_a_kernel_that_cannot_raise_returns_no_status(hot_loops):
    assert " void @" in hot_loops["nodesets.bitsets.intersect"].splitlines()[0]


def test_the_code_counts_no_references(hot_loops):
    assert "NRT_" not in "".join(hot_loops.values())


class Bundle(Struct):
    ids: Column[Id]
    cells: Grid[int]


@pytest.mark.parametrize(
    ("field", "array"),
    [
        ("ids", np.zeros(4, np.int64)),
        ("ids", np.zeros(4, np.int32)[::2]),
        ("cells", np.zeros(4, np.int64)),
        ("ids", np.frombuffer(bytes(16), np.int32)),
    ],
    ids=["dtype", "strided", "dimensions", "read-only"],
)
def test_a_struct_rejects_an_array_of_another_layout(field, array):
    with pytest.raises(TypeError, match=f"Bundle.{field} must be"):
        setattr(Bundle(), field, array)


def test_an_entry_rejects_arguments_that_it_would_misread():
    def fill(bundle: Bundle, ids: Column[Id]) -> None: ...

    with pytest.raises(TypeError, match=r"fill\.ids must be a contiguous"):
        Entry(fill)(Bundle(), np.zeros(4, np.int32)[::2])
    with pytest.raises(TypeError, match=r"fill\.bundle must be a Bundle"):
        Entry(fill)(None, np.zeros(4, np.int32))
    with pytest.raises(TypeError, match="by position"):
        Entry(fill)(Bundle(), ids=np.zeros(4, np.int32))


def test_a_kernel_that_cannot_be_compiled_as_declared_is_refused_by_name():
    def untyped(index) -> int: ...

    def scaled(factor: float) -> None: ...

    with pytest.raises(TypeError, match="untyped needs a type for each parameter"):
        compiler.kernel(untyped)
    with pytest.raises(TypeError, match="scaled can take only ints"):
        Entry(scaled)
