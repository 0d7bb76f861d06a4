"""The real Kubernetes components as fixtures, and the rule that CI skips nothing."""

import fcntl
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from bench.plane import ReusableControlPlane

INSTALL_FOLDER = Path(__file__).parent.parent / ".kubernetes"
PACKAGES = ("kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd")


def pytest_configure():
    """Restore SIGINT, which a shell ignores in a background job and the commands under test would inherit."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def kubernetes_bin():
    """Return the folder of etcd, kube-apiserver and kube-scheduler."""
    return _folder_of("etcd", "kube-apiserver", "kube-scheduler")


@pytest.fixture(scope="session")
def kubectl_path():
    """Return the path of kubectl."""
    return _folder_of("kubectl") / "kubectl"


def _folder_of(*names):
    """Return VSCHED_KUBERNETES_BIN if it has these binaries, and otherwise a folder that is given them."""
    setting = os.environ.get("VSCHED_KUBERNETES_BIN")
    if setting and all(Path(setting, name).exists() for name in names):
        return Path(setting).absolute()
    # Each of pytest's worker processes comes here, and only one may install.
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return _installed(names)


def _installed(names):
    """Install the binaries from conda-forge unless the named ones are there, and return their folder."""
    folder = INSTALL_FOLDER / "bin"
    if all((folder / name).exists() for name in names):
        return folder
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if installer is None:
        pytest.skip("no Kubernetes binaries: set VSCHED_KUBERNETES_BIN, or install micromamba to fetch them")
    verb = "install" if folder.exists() else "create"  # another worker may be running what is there
    command = [installer, verb, "-y", "-p", INSTALL_FOLDER, "-c", "conda-forge", *PACKAGES]
    install = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if install.returncode:
        pytest.skip(f"no Kubernetes binaries: {installer} failed: {install.stderr.strip()[-500:]}")
    return folder


@pytest.fixture(scope="session")
def _running_control_plane(kubernetes_bin):
    """Start the one control plane that the tests of a process share."""
    with ReusableControlPlane(kubernetes_bin) as plane:
        yield plane


@pytest.fixture
def control_plane(_running_control_plane):
    """Return a control plane that holds no objects but Kubernetes' own."""
    _running_control_plane.clear()
    return _running_control_plane


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped_in_ci((yield))


def _fail_if_skipped_in_ci(report):
    """Turn a skip into a failure if CI=true."""
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        report.outcome, report.longrepr = "failed", f"CI=true allows no skip. {reason}"
    return report
