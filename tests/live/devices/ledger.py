"""Reads a control plane's ResourceClaims, and checks every state that they have been in."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.live.devices.manifests import resource_claim
from tests.live.harness import pod, until
from vsched.benchmark.client import collection_path


def results(claim):
    return claim["status"].get("allocation", {}).get("devices", {}).get("results", [])


def consumers(claim):
    return sorted(each["name"] for each in claim["status"].get("reservedFor", []))


class Ledger:
    """The claims of a cluster, from the moment that this is made."""

    def __init__(self, cluster):
        self.cluster = cluster
        self._watches = []
        pool = ThreadPoolExecutor(2)
        for kind in ("ResourceClaim", "Pod"):
            version = cluster.api.request("GET", collection_path(kind))["metadata"]["resourceVersion"]
            self._watches.append(pool.submit(list, self._changes(kind, version)))
        pool.shutdown(wait=False)

    def claims(self):
        """Return all claims by name."""
        items = self.cluster.api.request("GET", collection_path("ResourceClaim"))["items"]
        return {each["metadata"]["name"]: each for each in items}

    def held(self):
        """Return the devices of each claim that has some, as POOL/DEVICE."""
        return {
            name: [f"{each['pool']}/{each['device']}" for each in results(claim)]
            for name, claim in self.claims().items()
            if results(claim)
        }

    def wait_until_clear(self, name):
        """Wait until a claim is as it was made: without a status or a finalizer."""
        until(lambda: not ((claim := self.claims()[name])["status"] or claim["metadata"].get("finalizers")))

    def check(self):
        """Assert that no device was ever in two claims, and that no pod was bound before its reservations."""
        self.cluster.add(resource_claim("end"), pod("end", schedulerName="nobody"))
        # Both kinds are in one etcd, so their versions put all changes in order.
        changes = [each for watch in self._watches for each in watch.result()]
        claims, waiting = {}, set()
        for event, obj in sorted(changes, key=lambda each: int(each[1]["metadata"]["resourceVersion"])):
            name, uid = obj["metadata"]["name"], obj["metadata"]["uid"]
            if obj["kind"] == "ResourceClaim":
                claims[name] = {"status": {}} if event == "DELETED" else obj
                exclusive = Counter(
                    (each["pool"], each["device"])
                    for claim in claims.values()
                    for each in results(claim)
                    if not (each.get("adminAccess") or each.get("shareID"))
                )
                assert max(exclusive.values(), default=0) <= 1, exclusive
            elif not obj["spec"].get("nodeName"):
                waiting.add(uid)
            elif uid in waiting:
                waiting.remove(uid)
                for used in _claims_of(obj):
                    assert uid in [each["uid"] for each in claims[used]["status"].get("reservedFor", [])]

    def _changes(self, kind, version):
        with closing(self.cluster.api.watch(kind, version)) as events:
            for event, obj in events:
                if obj["metadata"]["name"] == "end":
                    return
                yield event, obj


def _claims_of(bound):
    status = bound["status"]
    made = {each["name"]: each["resourceClaimName"] for each in status.get("resourceClaimStatuses", [])}
    names = [
        each.get("resourceClaimName") or made[each["name"]]
        for each in bound["spec"].get("resourceClaims", [])
    ]
    extended = status.get("extendedResourceClaimStatus")
    return [*names, extended["resourceClaimName"]] if extended else names
