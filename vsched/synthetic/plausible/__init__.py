"""Clusters that a real team might have, most of them hard for a scheduler."""

from dataclasses import replace

from vsched.synthetic.plausible import gangs, node_rules, pod_rules, preemption, services

WORKLOADS = {
    name: replace(workload, pods=20_000)
    for subject in (services, pod_rules, node_rules, preemption, gangs)
    for name, workload in subject.WORKLOADS.items()
}
