"""The filters that count pods by topology domain."""

from collections import defaultdict

from vsched.engine.inspection import Turn
from vsched.explanation.causes.found import Finder, Found
from vsched_kernels.columns.tables import NONE
from vsched_kernels.plugins import interpodaffinity, podtopologyspread
from vsched_kernels.state.plugins import Probes


def spread(turn: Turn) -> Finder:
    probes, constraints = turn.probes(turn.state.hard_spread), turn.state.tables.constraint

    def find(slot: int, bits: int) -> list[Found]:
        index = bits >> podtopologyspread.CONSTRAINT_SHIFT
        row, least, itself = (
            int(probes["rule"][index]),
            max(int(probes["number"][index]), 0),
            int(probes["weight"][index]),
        )
        domain, allowed = turn.domain(constraints["topology"][row], slot), constraints["max_skew"][row]
        if bits & podtopologyspread.MISSING_LABEL:
            return [Found(f"has no label {domain}", (row, NONE))]
        count = int(turn.spread_counts[index, slot])
        skew = count + itself - least
        floor = (
            "too few domains for minDomains"
            if probes["number"][index] == NONE
            else f"the emptiest has {least}"
        )
        detail = f"{domain} has {count} matching, {floor}: skew {skew} against maxSkew {allowed}"
        return [Found(detail, (row, skew))] if skew > allowed else []

    return find


def pod_affinity(turn: Turn) -> Finder:
    s, terms = turn.state, turn.state.tables.terms

    def by_domain(probes: Probes, own: bool) -> list[tuple[int, dict[int, list[int]]]]:
        listed = []
        for term, counter in turn.probes(probes)[["rule", "counter"]].tolist():
            topology, pods = int(terms["topology"][term]), defaultdict(list)
            counted = turn.selected_by(counter) if own else turn.carrying(term)
            for pod, host in zip(turn.placed[counted].tolist(), turn.hosts[counted].tolist(), strict=True):
                pods[s.topologies.domain[topology, host]].append(pod)
            pods.pop(NONE, None)
            listed.append((topology, dict(pods)))
        return listed

    wanted, avoided, repelling = (
        by_domain(s.affinity, True),
        by_domain(s.anti_affinity, True),
        by_domain(s.repelling, False),
    )

    def find(slot: int, bits: int) -> list[Found]:
        def near(listed: list[tuple[int, dict[int, list[int]]]]) -> list[tuple[str, list[int]]]:
            return [
                (turn.domain(key, slot), pods.get(s.topologies.domain[key, slot], [])) for key, pods in listed
            ]

        if bits & interpodaffinity.AFFINITY:
            return [
                Found(f"no pod that it needs is in {domain}" if "=" in domain else f"has no label {domain}")
                for domain, pods in near(wanted)
                if not pods
            ]
        listed, verb = (
            (avoided, "it repels")
            if bits & interpodaffinity.ANTI_AFFINITY
            else (repelling, "it is repelled by")
        )
        return [
            Found(f"{verb} {_pod_names(turn, pods)} in {domain}", pods)
            for domain, pods in near(listed)
            if pods
        ]

    return find


def _pod_names(turn: Turn, pods: list[int]) -> str:
    return turn.catalog.pod_name(pods[0]) + (f" and {len(pods) - 1:,} more" if len(pods) > 1 else "")
