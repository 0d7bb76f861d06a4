"""The volumes of pods that a drain moves."""

import vsched
from tests.engine.builders import load, node
from tests.whatif.builders import ZONE, bound, claim_spec, owned, storage_class, volume, zoned


def test_volumes_pin_a_pod_unless_another_node_reaches_them():
    def using(claim):
        return [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]

    objects = [zoned("a1", "a"), zoned("a2", "a"), zoned("b1", "b"), *bound("disk", "a1")]
    objects += [*bound("zonal", "a", ZONE), owned("db-0", on="a1", volumes=using("disk"))]
    objects += [owned("db-1", on="a1", volumes=using("zonal"))]
    found = vsched.drain(load(objects), nodes="a1")
    assert found.pinned["name", "claim", "volume"].rows() == [("db-0", "disk", "pv-disk")]
    assert found.placements["node"].to_list() == [None, "a2"]
    whole_zone = vsched.drain(load(objects), selector=f"{ZONE}=a")
    assert whole_zone.pinned["name"].to_list() == ["db-0", "db-1"]


def test_a_replacement_gets_new_ephemeral_volumes():
    volumes = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}}]
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "job-0", "controller": True}
    objects = [node("n1"), node("n2"), node("n3"), storage_class(), volume("spare", "n3")]
    objects += [*bound("job-0-tmp", "n1", ownerReferences=[owner]), owned("job-0", on="n1", volumes=volumes)]
    found = vsched.drain(load(objects), nodes="n1")
    assert found.placements["node"].to_list() == ["n3"]
    assert found.pinned.is_empty()
