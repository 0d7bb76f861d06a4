"""The command line that the comparisons with real controllers share: `record` and `compare`."""

import argparse
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from vsched.errors import VschedError


class Command:
    """Parses `record FOLDER` and `compare RECORDING...`. Add a comparison's own flags to `recorder`."""

    def __init__(self, package: str, description: str) -> None:
        self._parser = argparse.ArgumentParser(prog=f"python -m {package}", description=description)
        commands = self._parser.add_subparsers(dest="command", required=True)
        self.recorder = commands.add_parser("record", help="record scenarios on a real control plane")
        self.recorder.add_argument("folder", type=Path, help="where to write the recordings")
        self.recorder.add_argument(
            "--seed", type=int, default=0, help="of the first scenario; the others count up"
        )
        self.recorder.add_argument(
            "--binaries",
            type=Path,
            metavar="DIR",
            default=os.environ.get("VSCHED_KUBERNETES_BIN") or ".kubernetes/bin",
            help="the folder of etcd and the Kubernetes servers "
            "(default: $VSCHED_KUBERNETES_BIN, or else .kubernetes/bin, where the tests install them)",
        )
        comparer = commands.add_parser("compare", help="compare vsched's answers with recordings")
        comparer.add_argument("recordings", type=Path, nargs="+", help="what `record` has written")

    def run(self, record: Callable[[argparse.Namespace], int], compare: Callable[[list[Path]], int]) -> int:
        """Record or compare, and return the exit status."""
        options = self._parser.parse_args()
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the control plane is stopped too
        try:
            return record(options) if options.command == "record" else compare(options.recordings)
        except KeyboardInterrupt:
            return 130
        except (VschedError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
