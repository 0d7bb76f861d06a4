"""The writers of a large result are imported while the kernels decide."""

import subprocess
import sys
import threading

import pytest

from tests.objects.manifests import node, pod
from tests.whatif.builders import write
from vsched.cli import background


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    monkeypatch.setattr(background, "_cores", lambda: 2)


@pytest.mark.parametrize(
    ("pods", "reports", "in_background"), [(10**6, 2, True), (10**6, 0, False), (9, 2, False)]
)
def test_the_writers_are_imported_once_and_progress_is_passed_on(monkeypatch, pods, reports, in_background):
    threads, seen = [], []
    monkeypatch.setattr(background, "import_writers", lambda: threads.append(threading.current_thread()))
    with background.importing_writers(pods, lambda *counts: seen.append(counts)) as progress:
        for done in range(reports):
            progress(done, pods)
    assert [each is not threading.current_thread() for each in threads] == [in_background]
    assert seen == [(done, pods) for done in range(reports)]


def test_a_failed_import_is_raised(monkeypatch):
    monkeypatch.setattr(background, "import_writers", lambda: bytes(2**62))
    with pytest.raises(MemoryError), background.importing_writers(10**6, None) as progress:
        progress(0, 1)


def test_loading_and_deciding_do_without_polars(tmp_path):
    code = (
        "import sys, vsched.cli.main, vsched.cli.background;"
        "result = vsched.schedule(vsched.load(sys.argv[1]));"
        "print(result.summary.scheduled, 'polars' in sys.modules)"
    )
    path = write(tmp_path / "cluster.json", [node("a"), pod("p")])
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "1 False\n"
