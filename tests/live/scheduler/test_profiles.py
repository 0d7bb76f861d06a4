"""`--scheduler-name` and `--node-selector`."""

import pytest

import vsched
from vsched.errors import InputError
from vsched.live.scheduler import profiles
from vsched.objects.selectors import NodeRequirement
from vsched.synthetic import parts


@pytest.mark.parametrize(
    ("listed", "flag", "taken"),
    [
        ([], None, ["vsched"]),
        ([], "default-scheduler", ["default-scheduler"]),
        (["one"], None, ["one"]),
        (["one"], "other", ["other"]),
        (["one", "two"], None, ["one", "two"]),
        (["one", "two"], "two", ["two"]),
    ],
)
def test_profile_names(listed, flag, taken):
    config = vsched.load_config({"profiles": [{"schedulerName": name} for name in listed]})
    assert [each.scheduler_name for each in profiles.with_scheduler_name(config, flag).profiles] == taken


def test_a_node_selector_narrows_the_added_affinity():
    added = {
        "name": "NodeAffinity",
        "args": {"addedAffinity": parts.node_affinity("os", "In", "linux")["nodeAffinity"]},
    }
    config = profiles.with_node_selector(
        vsched.load_config({"profiles": [{"pluginConfig": [added]}]}), "a!=b, !c,d in (e,f)"
    )
    (term,) = config.profiles[0].added_affinity.required.node_selector_terms
    assert term.match_expressions == (
        NodeRequirement("os", "In", ("linux",)),
        NodeRequirement("a", "NotIn", ("b",)),
        NodeRequirement("c", "DoesNotExist"),
        NodeRequirement("d", "In", ("e", "f")),
    )


def test_a_node_selector_that_would_be_ignored_is_refused():
    config = vsched.load_config(
        {"profiles": [{"plugins": {"filter": {"disabled": [{"name": "NodeAffinity"}]}}}]}
    )
    with pytest.raises(InputError, match="needs NodeAffinity"):
        profiles.with_node_selector(config, "pool=batch")
