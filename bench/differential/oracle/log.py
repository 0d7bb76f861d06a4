"""kube-scheduler's log: the only place that tells what it has seen, and which volumes it reserved."""

import re

from vsched.benchmark.process import Process

_MATCHED = re.compile(r'"AssumePodVolumes: GetBindVolumeToClaim".* PV="([^"]+)" PVC="[^"/]+/([^"]+)"')
_PROVISIONED = re.compile(
    r'"Assumed object".* description="v1.PersistentVolumeClaim" cacheKey="[^"/]+/([^"]+)"'
)


class SchedulerLog:
    def __init__(self, process: Process, caches: int) -> None:
        self._process = process
        self._start = 0
        self._caches = caches

    def skip(self) -> None:
        """Look only at what is written from now on."""
        self._start = self._process.log.stat().st_size

    def reserved_volumes(self) -> dict[str, str | None]:
        """The volume for each claim, by name; None where one is to be provisioned."""
        text = self._read()
        return {claim: volume for volume, claim in _MATCHED.findall(text)} | dict.fromkeys(
            _PROVISIONED.findall(text)
        )

    def wait_until_cached(self, kind: str, key: str) -> None:
        """For a claim or a volume. Each profile has a cache of its own, and all must have the change."""
        pattern = f'"Adding object to assume cache".*{kind}" cacheKey="{re.escape(key)}"'
        self._wait(pattern, self._caches)

    def wait_for_placed_pod(self, key: str) -> None:
        self._wait(f'"Update event for scheduled pod".* pod="{re.escape(key)}"')

    def _wait(self, pattern: str, times: int = 1) -> None:
        self._process.wait_until(lambda: len(re.findall(pattern, self._read())) >= times, interval=0.001)

    def _read(self) -> str:
        with self._process.log.open("rb") as file:
            file.seek(self._start)
            return file.read().decode(errors="replace")
