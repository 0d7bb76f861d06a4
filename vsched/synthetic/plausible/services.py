"""Apps with no rules of their own, on which the Services, the images or the configuration decide."""

from collections.abc import Iterator
from functools import partial
from random import Random

from vsched.synthetic.parts import configuration, profile, service
from vsched.synthetic.plausible.common import common_app, racked_node, untainted_fleet
from vsched.synthetic.standard import app_names, backlog
from vsched.synthetic.workload import Object, Workload

_SIDECAR_IMAGES = [f"example.com/sidecar-{index}:1" for index in range(8)]
_APP_IMAGES_PER_NODE = 30
_SCHEDULERS = [f"scheduler-{index}" for index in range(20)]


def _services(rng: Random, nodes: int, pods: int, zones: int = 3) -> Iterator[Object]:
    """Yield apps that each have a Service, and so are spread by default."""
    yield from untainted_fleet(rng, nodes, zones)
    names = app_names(pods)
    yield from map(service, names)
    yield from backlog(rng, [common_app(rng, name) for name in names], pods)


def _images(rng: Random, nodes: int, pods: int, sidecars: int) -> Iterator[Object]:
    """Yield nodes that hold most sidecars' images and a few apps', and apps with Services and sidecars."""
    apps = [common_app(rng, name) for name in app_names(pods)]
    app_images = [each.spec["containers"][0]["image"] for each in apps]
    for index in range(nodes):
        held = rng.sample(app_images, min(len(apps), _APP_IMAGES_PER_NODE))
        held += [image for image in _SIDECAR_IMAGES if rng.random() < 0.6]
        host = racked_node(index, rng.choice((16, 32, 64)))
        host["status"]["images"] = [{"names": [image], "sizeBytes": 300_000_000} for image in held]
        yield host
    for each in apps:
        for number, image in enumerate(rng.sample(_SIDECAR_IMAGES, sidecars)):
            each.spec["containers"].append({"name": f"sidecar-{number}", "image": image})
        yield service(each.name)
    yield from backlog(rng, apps, pods)


def _profiles(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    yield from untainted_fleet(rng, nodes)
    apps = [common_app(rng, name, schedulerName=rng.choice(_SCHEDULERS)) for name in app_names(pods)]
    yield from backlog(rng, apps, pods)


def _profile(index: int) -> Object:
    """Return a profile that packs if its index is odd, and that has its own weight for CPU."""
    strategy = {
        "type": "MostAllocated" if index % 2 else "LeastAllocated",
        "resources": [{"name": "cpu", "weight": index + 1}, {"name": "memory", "weight": 1}],
    }
    return profile(_SCHEDULERS[index], NodeResourcesFit={"scoringStrategy": strategy})


def _equal(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    yield from map(racked_node, range(nodes))
    yield from backlog(rng, [common_app(rng, name) for name in app_names(pods)], pods)


_HEAVY_FIT = {"plugins": {"score": {"enabled": [{"name": "NodeResourcesFit", "weight": 500}]}}}

WORKLOADS = {
    "services": Workload("Apps of 100 pods that their Services spread, in 3 zones", _services),
    "zones-8": Workload("As services, in 8 zones", partial(_services, zones=8)),
    "zones-9": Workload("As services, in 9 zones", partial(_services, zones=9)),
    "images-2": Workload("As services, with images on the nodes and 1 sidecar", partial(_images, sidecars=1)),
    "images": Workload("As services, with images on the nodes and 4 sidecars", partial(_images, sidecars=4)),
    "sampled": Workload(
        "As services, scoring a sample of the nodes as kube-scheduler does",
        _services,
        config=configuration(percentageOfNodesToScore=0),
    ),
    "heavy-weight": Workload(
        "As services, with a weight of 500 on NodeResourcesFit",
        _services,
        config=configuration(profiles=[profile() | _HEAVY_FIT]),
    ),
    "profiles": Workload(
        "Apps of 100 pods, shared among 20 profiles",
        _profiles,
        config=configuration(profiles=[_profile(index) for index in range(len(_SCHEDULERS))]),
    ),
    "equal": Workload("Equal nodes, among which `schedule --seed` breaks ties", _equal, random_ties=True),
}
