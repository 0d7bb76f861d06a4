"""Sweeps on local processes, and on a real Dask scheduler with worker processes on loopback."""

import functools
import json
import os
import signal
import socket
import sys
import threading

import pytest
from distributed import Client, LocalCluster

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import write
from tests.whatif.compare.test_variants import CONFIGS
from tests.whatif.device_builders import device_class, host, random_cluster, running
from tests.whatif.test_plugins import CLUSTER, extended
from vsched import synthetic
from vsched.framework import Plugin
from vsched.whatif import executors
from vsched.whatif.simulator import Simulator
from vsched.whatif.tasks import SharedCluster, Task


@pytest.fixture(scope="module")
def dask():
    vsched.warmup()
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def cluster():
    return load(synthetic.generate("busy", 60, 1000))


@pytest.fixture
def pickled(monkeypatch):
    """Return a list that gains each cluster as this process pickles it."""
    clusters = []

    def reduce(cluster, protocol):
        clusters.append(cluster)
        return object.__reduce_ex__(cluster, protocol)

    monkeypatch.setattr(vsched.Cluster, "__reduce_ex__", reduce)
    return clusters


def test_a_cluster_is_pickled_once_for_all_processes(cluster, pickled, monkeypatch):
    monkeypatch.setattr(executors, "_WORK_TO_START", 10)
    monkeypatch.setattr("vsched.whatif.drain.ranking._MOST_TASKS", 4)
    vsched.drain_each(cluster, threads=2)
    assert [each.catalog for each in pickled] == [cluster.catalog]


def test_a_cluster_is_pickled_once_for_dask(dask, cluster, pickled):
    vsched.compare(cluster, CONFIGS, seeds=[1, 2], dask=dask.scheduler_address)
    assert [each.catalog for each in pickled] == [cluster.catalog]


def test_a_type_of_node_with_fields_that_scheduling_skips_goes_to_dask(dask):
    model = node(
        "n1", podCIDR="10.0.0.0/24", taints=[{"key": "spot", "effect": "PreferNoSchedule", "timeAdded": None}]
    )
    cluster = load([model, pod("a", "3"), pod("b", "3")])
    given = model | {"metadata": {"name": "m", "generation": 1}}
    found = vsched.size(cluster, like="n1", types=given, dask=dask.scheduler_address)
    assert found.types["nodes"].to_list() == [1, 1]


def test_devices_go_to_dask_and_to_processes(dask, monkeypatch):
    objects = (
        running(random_cluster(3))
        + [each for each in random_cluster(4, pods=30) if each["kind"] == "Pod"][14:]
    )
    config = [{"opaque": {"driver": "gpu.io", "parameters": {"shared": True}}}]
    cluster = load([*objects, device_class("tuned", "true", config=config)])

    def frames(**where):
        sizes = vsched.size(cluster, like="n0", types=host("big", 4), **where)
        compared = vsched.compare(cluster, seeds=[1, 2], **where)
        losses = vsched.drain_each(cluster, lose=True, **where)
        placements = (each.placements for each in sizes.outcomes.values())
        return [each.rows() for each in (sizes.types, *placements, compared.devices, losses.ranking)]

    here = frames(threads=1)
    assert frames(dask=dask.scheduler_address) == here
    monkeypatch.setattr(executors, "_WORK_TO_START", 10)
    assert frames(threads=2) == here


def test_many_short_steps_go_to_processes(monkeypatch):
    def note(shared):
        # Or Ctrl-C would break into a worker that is still starting.
        assert signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, ())
        return os.getpid(), shared.cached(None, lambda _: os.urandom(8))

    cluster = load(synthetic.generate("busy", 100, 1000))
    here = vsched.drain_each(cluster, recreate=True, threads=1).ranking
    monkeypatch.setattr(executors, "_WORK_TO_START", 10)
    assert vsched.drain_each(cluster, recreate=True, threads=2).ranking.equals(here)
    notes = set(executors.sweep([Task(SharedCluster.of(cluster), note, 2)] * 20, 2, None, None))
    assert len(notes) == len({pid for pid, _ in notes} - {os.getpid()})


def test_an_interrupt_ends_the_threads():
    running, ended = threading.Event(), threading.Event()

    def endless(shared):
        simulator = Simulator(shared.copy(), None, None)
        try:
            while True:
                running.set()
                simulator.schedule_backlog()
        finally:
            ended.set()

    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    shared = SharedCluster.of(load([node("n1")]))
    tasks = [Task(shared, endless), Task(shared, lambda _: running.wait(120))]
    with pytest.raises(KeyboardInterrupt):
        executors.sweep(tasks, 2, None, interrupt)
    assert ended.is_set()


def test_plugins_and_extenders_go_to_the_workers(dask):
    with extended() as config:
        # Here first, after which the plugins have been compiled and the extender is connected.
        sweep = functools.partial(vsched.drain_each, load(CLUSTER), config, nodes="n1")
        here = sweep().ranking
        assert sweep(dask=dask.scheduler_address).ranking.equals(here)
        assert here["stranded"].to_list() == [2]


def test_a_plugin_that_cannot_be_sent(dask):
    class Locked(Plugin):
        def __init__(self):
            self.lock = threading.Lock()

        def post_bind(self, pod, node):
            pass

    config = vsched.load_config({}).with_plugins(Locked)
    with pytest.raises(vsched.InputError, match="a plugin cannot be sent to Dask"):
        vsched.drain_each(load(CLUSTER), config, dask=dask.scheduler_address)


def test_every_sweep_gives_what_it_gives_here(dask, cluster):
    def frames(**where):
        losses = vsched.drain_each(cluster, recreate=True, seed=1, **where)
        sizes = vsched.size(
            cluster, types=[node("m", "32", "128Gi"), node("l", "64", "256Gi")], limit=40, **where
        )
        both = vsched.compare({"busy": cluster, "bare": load([node("n1")])}, CONFIGS, **where)
        return losses.ranking, sizes.types, sizes.added, both.variants, both.differences

    for there, here in zip(frames(dask=dask.scheduler_address), frames(), strict=True):
        assert len(here)
        assert there.to_dicts() == here.to_dicts()


def test_a_worker_gets_each_cluster_once(dask, cluster):
    def note(shared):
        shared.__dict__.setdefault("arrival", os.urandom(8))
        return os.getpid(), shared.arrival, shared.cached(None, lambda _: os.urandom(8))

    shared = SharedCluster.of(cluster)
    notes = executors.sweep([Task(shared, note)] * 200, None, dask.scheduler_address, None)
    assert len(set(notes)) == len({pid for pid, *_ in notes})
    assert os.getpid() not in {pid for pid, *_ in notes}


def test_a_worker_s_error_comes_back_as_it_is(dask, cluster):
    with pytest.raises(vsched.InputError, match="not a quantity"):
        vsched.size(cluster, types=node("m", "lots"), dask=dask.scheduler_address)


@pytest.mark.parametrize("killed", [1, 2])
def test_killed_workers_change_nothing(dask, cluster, killed):
    with Client(dask, set_as_default=False) as client:
        client.wait_for_workers(2)
        doomed, steps = list(client.run(os.getpid).values())[:killed], []

    def progress(done, total):
        steps.append((done, total))
        while done and doomed:
            os.kill(doomed.pop(), signal.SIGKILL)

    sweep = functools.partial(vsched.drain_each, cluster, recreate=True)
    assert sweep(dask=dask.scheduler_address, progress=progress).ranking.equals(sweep().ranking)
    assert steps == [(done, 60) for done in range(61)]


def test_no_scheduler_at_the_address(cluster, monkeypatch):
    monkeypatch.setattr(executors, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(vsched.InputError, match="cannot reach a Dask scheduler"):
            vsched.drain_each(cluster, dask=f"tcp://127.0.0.1:{closed.getsockname()[1]}")


def test_without_the_extra(cluster, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(vsched.VschedError, match="Dask is not installed"):
        vsched.drain_each(cluster, dask="")


def test_the_flag(dask, run, tmp_path):
    path = write(tmp_path / "cluster.json", list(synthetic.generate("busy", 5, 50)))
    args = "drain", path, "--each", "node", "--recreate", "-o", "json"
    there, here = (json.loads(run(*args, *more)[1]) for more in (["--dask", dask.scheduler_address], []))
    assert len(there["ranking"]) == 5
    assert there["ranking"] == here["ranking"]
