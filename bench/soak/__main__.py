"""Soaks `vsched run` on a control plane on loopback. The exit status is 1 if a check fails."""

import argparse
import math
import signal
import sys
from pathlib import Path

from bench.soak.run import Report, Settings, soak


def render(report: Report) -> str:
    """Return a report as text."""
    lines = [f"{count:10,}  {name}" for name, count in report.counts.items()]
    lines += ["", "Faults that vsched ran into"]
    lines += [f"{count:10,}  {name}" for name, count in sorted(report.faults.items())]
    lines += ["", "Resident memory of the last process", f"{'pods':>10}{'seconds':>10}{'MiB':>10}"]
    lines += ["".join(f"{value:10,}" for value in sample) for sample in report.memory]
    lines += ["", *(report.violations or ["No violation."])]
    return "\n".join(lines)


def main() -> int:
    """Run a soak, print its report, and return the exit status."""
    parser = argparse.ArgumentParser(prog="python -m bench.soak", description=__doc__)
    parser.add_argument("--kubernetes-bin", type=Path, required=True, help="has etcd and kube-apiserver")
    parser.add_argument("--logs", type=Path, required=True, help="a folder for vsched's logs")
    parser.add_argument("--pods", type=int, default=100_000, help="create at least so many")
    parser.add_argument("--seconds", type=float, default=math.inf, help="or stop after about so long")
    parser.add_argument("--nodes", type=int, default=100, help="each has room for about 20 pods")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="brief faults, and short timeouts in vsched")
    parser.add_argument("--prelude", default="", help="Python code for vsched to run first, such as a bug")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the children are stopped too
    args.logs.mkdir(parents=True, exist_ok=True)
    settings = Settings(args.pods, args.nodes, args.seed, args.quick, args.prelude, args.seconds)
    report = soak(settings, args.kubernetes_bin.absolute(), args.logs)
    print(render(report))
    return 1 if report.violations else 0


if __name__ == "__main__":
    sys.exit(main())
