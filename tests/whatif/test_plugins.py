"""What-if questions with the user's plugins and an extender."""

import contextlib

import vsched
from tests.engine.builders import load, node, pod, profiles
from tests.framework.server import offered, serving
from tests.whatif.builders import deployment, owned
from vsched.framework import Plugin, Unschedulable, compiled

CLUSTER = [
    node("n1"),
    node("n2"),
    node("n3"),
    owned("old-0", on="n1"),
    *(owned(f"new-{at}") for at in range(4)),
]


class Licences(Plugin):
    """Lets only so many pods hold a reservation at a time."""

    def __init__(self, count):
        self.count, self.holders = count, set()

    def reserve(self, pod, node):
        if len(self.holders) == self.count:
            raise Unschedulable("no licence is free")
        self.holders.add(pod)

    def unreserve(self, pod, node):
        self.holders.discard(pod)


@contextlib.contextmanager
def extended():
    """Yield a configuration that allows two pods a node, none on n2, and six in all."""

    class TwoPods(Plugin):
        @compiled
        def filter_kernel(requests, allocatable, free, values, out):
            for at in range(len(out)):
                out[at] = allocatable[3, at] - free[3, at] < 2

    with serving(
        lambda _, request: {"NodeNames": [each for each in offered(request) if each != "n2"]}
    ) as server:
        extender = {"urlPrefix": server.url, "filterVerb": "filter", "nodeCacheCapable": True}
        yield vsched.load_config({"extenders": [extender]}).with_plugins(TwoPods, Licences(6))


def answers(config):
    """Return the gist of what each kind of sweep answers about CLUSTER."""
    cluster = load(CLUSTER)
    return (
        vsched.drain_each(cluster, config).ranking["domain", "moved", "stranded"].rows(),
        vsched.size(cluster, config, like="n1").types["nodes", "placed"].rows(),
        vsched.compare(cluster, config, seeds=[1, 2]).variants["placed"].to_list(),
    )


def test_plugins_and_extenders_have_their_say():
    with extended() as config:
        assert answers(config) == ([("n1", 0, 2), ("n3", 0, 2), ("n2", 0, 0)], [(1, 4)], [3, 3])
        assert vsched.capacity(load(CLUSTER[:4]), config, pod=pod("p")).copies == 3


def test_what_a_trial_reserves_is_given_back():
    licences = Licences(6)
    config = vsched.load_config({}).with_plugins(licences)
    assert vsched.capacity(load(CLUSTER), config, pod=pod("p")).copies == 2
    assert licences.holders == set()

    # The backlog takes them all. Its pods give theirs back when they are evicted, but old-0 has none.
    licences.count = 4
    assert answers(config) == ([("n1", 1, 1), ("n2", 2, 0), ("n3", 1, 0)], [(0, 4)], [4, 4])
    assert vsched.drain(load(CLUSTER), config, nodes="n2").summary.scheduled == 2
    assert licences.holders == set()


def test_plugins_see_the_objects_whole():
    class Closed(Plugin):
        def filter(self, pod, nodes):
            return nodes.annotation("closed") == ""

    closed = node("n2")
    closed["metadata"]["annotations"] = {"closed": "yes"}
    cluster = load([node("n1"), closed, owned("web-0", on="n1")])
    config = profiles(None).with_plugins(Closed)
    assert vsched.drain_each(cluster, config).ranking["stranded_pods"].to_list() == [["default/web-0"], []]
    assert vsched.capacity(cluster, config, pod=pod("api")).copies == 3
    types = vsched.size(load([node("n1"), closed, deployment("web", 5)]), config, like=["n1", "n2"]).types
    assert types["type", "unplaced"].rows() == [("n1", 0), ("n2", 1)]
