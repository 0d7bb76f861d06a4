"""kube-scheduler's log: the only place that tells what it has seen, reserved and held back."""

import json
import re

from vsched.benchmark.process import Process

_MATCHED = re.compile(r'"AssumePodVolumes: GetBindVolumeToClaim".* PV="([^"]+)" PVC="[^"/]+/([^"]+)"')
_PROVISIONED = re.compile(
    r'"Assumed object".* description="v1.PersistentVolumeClaim" cacheKey="[^"/]+/([^"]+)"'
)
_HELD_BACK = re.compile(r'"pod unschedulable".* reason=("(?:[^"\\]|\\.)*")')


class SchedulerLog:
    """Reads and waits for lines in the log of a running kube-scheduler."""

    def __init__(self, process: Process, caches: int) -> None:
        self._process = process
        self._start = 0  # the offset in the log from which to read
        self._caches = caches  # how many caches of claims and volumes the scheduler has

    def skip(self) -> None:
        """Look only at what is written from now on."""
        self._start = self._process.log.stat().st_size

    def reserved_volumes(self) -> dict[str, str | None]:
        """Return the volume reserved for each claim since `skip`, or None where one is to be provisioned."""
        text = self._read()
        return {claim: volume for volume, claim in _MATCHED.findall(text)} | dict.fromkeys(
            _PROVISIONED.findall(text)
        )

    def wait_until_cached(self, kind: str, key: str) -> None:
        """Wait until a change to a claim or a volume has reached the cache of every profile."""
        pattern = f'"Adding object to assume cache".*{kind}" cacheKey="{re.escape(key)}"'
        self._wait(pattern, self._caches)

    def wait_for_resource_claim(self, key: str) -> None:
        """Wait until a change to a ResourceClaim has reached the one cache that all profiles share."""
        self._wait(f'"Adding object to assume cache".*"ResourceClaim" cacheKey="{re.escape(key)}"')

    def wait_until_held_back(self) -> str:
        """Wait until DynamicResources keeps a pod out of the queue, and return its reason."""
        self._wait(_HELD_BACK.pattern)
        return str(json.loads(_HELD_BACK.findall(self._read())[0]))

    def wait_for_placed_pod(self, key: str) -> None:
        """Wait until kube-scheduler has seen a change to a pod that has a node."""
        self._wait(f'"Update event for scheduled pod".* pod="{re.escape(key)}"')

    def _wait(self, pattern: str, times: int = 1) -> None:
        self._process.wait_until(lambda: len(re.findall(pattern, self._read())) >= times, interval=0.001)

    def _read(self) -> str:
        with self._process.log.open("rb") as file:
            file.seek(self._start)
            return file.read().decode(errors="replace")
