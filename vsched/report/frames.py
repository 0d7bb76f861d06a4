"""Frames derived from a result, which both the terminal and the HTML page show."""

import polars as pl

from vsched.objects.devices import IMPLICIT_PREFIX
from vsched.whatif.outcome import FILTER_MESSAGE

# A pod as NAMESPACE/NAME.
POD = pl.concat_str("namespace", "name", separator="/").alias("pod")
# A pod's devices, each as POOL/DEVICE.
DEVICE_NAMES = pl.col("devices").list.eval(
    pl.format("{}/{}", pl.element().struct.field("pool"), pl.element().struct.field("device"))
)
# The reasons in a message, as a list, without their counts of nodes. A gang gives those of one member.
_REASONS = (
    FILTER_MESSAGE.str.replace(r"^(\w+ \S+/\S+ needs .*)?0/\d+ nodes are available: ", "")
    .str.strip_suffix(".")
    .str.replace_all(r", (\d+ )", "\n$1")
    .str.split("\n")
    .list.eval(pl.element().str.replace(r"^\d+ ", ""))
)


def resource_totals(usage: pl.DataFrame) -> pl.DataFrame:
    """Sum the utilisation over the nodes, in a row for each resource that the cluster has.

    The devices of a class are called "CLASS devices".
    """
    amounts = pl.col("allocatable", "before", "after").cast(pl.Float64).sum()
    totals = usage.group_by("resource", maintain_order=True).agg(amounts).filter(pl.col("allocatable") > 0)
    return totals.with_columns(pl.col("resource").str.replace(f"^{IMPLICIT_PREFIX}(.*)", "$1 devices"))


def by_message(pods: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Group the pods that have no node by `keys` and their message, the largest group first."""
    groups = pods.drop_nulls("message").group_by(*keys, "status", "message", maintain_order=True)
    grouped = groups.agg(pl.len().alias("pods"), POD.alias("which"))
    return grouped.sort("pods", descending=True, maintain_order=True).select(
        *keys, "pods", "which", "status", "message"
    )


def by_reason(groups: pl.DataFrame) -> pl.DataFrame:
    """Count, from rows of `by_message`, the pods to which some node gives each reason, commonest first."""
    reason = pl.when(pl.col("status") == "Unschedulable").then(_REASONS).otherwise(pl.concat_list("status"))
    return (
        groups.select(reason.alias("reason"), "pods")
        .explode("reason")
        .group_by(pl.col("reason").str.replace(r"^node\(s\) ", ""))
        .agg(pl.col("pods").sum())
        .sort("pods", "reason", descending=[True, False])
    )


def victims(pods: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each preempted pod, with its preemptor and their node."""
    preemptors = pods.filter(pl.col("victims").list.len() > 0)
    return preemptors.select(pl.col("victims").alias("victim"), POD.alias("preemptor"), "node").explode(
        "victim"
    )


def given_devices(pods: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each request of a placed pod, with the pod's node and the devices that it got."""
    holders = pods.filter(pl.col("devices").list.len() > 0)
    devices = holders.select(POD, "node", "devices").explode("devices").unnest("devices")
    request = pl.concat_str("claim", "request", separator="/").alias("request")
    pool = pl.concat_str("driver", "pool", separator="/").alias("pool")
    by_request = devices.group_by("pod", "node", request, pool, maintain_order=True)
    return by_request.agg(devices=pl.col("device").str.join(", "))
