"""The claims that stand in for the resourceclaim controller's."""

from tests.whatif.device_builders import outcome
from vsched.benchmark.claims import with_claims
from vsched.synthetic import generate


def test_pods_get_the_same_devices_from_their_claims_as_from_their_templates():
    objects = list(generate("dra", 10, 30))
    made = [each for each in with_claims(objects) if each["kind"] != "ResourceClaimTemplate"]
    assert sum(each["kind"] == "ResourceClaim" for each in made) == 30
    assert outcome(made) == outcome(objects)
    assert sum(len(devices) for _, devices in outcome(made).values()) > 30
