"""The role in deploy/ and the manual's dump command follow the table of kinds."""

import re
from pathlib import Path

import yaml

from vsched.cluster.missing_kinds import DEVICES_DUMP_COMMAND, DUMP_COMMAND
from vsched.objects.kinds import BUILT_IN_KINDS, KINDS, Use

ROOT = Path(__file__).parents[2]


def test_the_role_may_list_every_kind_and_watch_only_the_watched():
    objects = yaml.safe_load_all((ROOT / "deploy" / "rbac.yaml").read_text())
    (role,) = (each for each in objects if each["kind"] == "ClusterRole")
    for verb, uses in (("list", set(Use) - {Use.NOT_READ}), ("watch", (Use.WATCHED, Use.CUSTOM))):
        needed = {
            (api_version.rpartition("/")[0], kind.plural)
            for kind in KINDS.values()
            if kind.use in uses
            for api_version in kind.api_versions
        }
        rules = [rule for rule in role["rules"] if verb in rule["verbs"]]
        allowed = {
            (group, name) for rule in rules for group in rule["apiGroups"] for name in rule["resources"]
        }
        assert allowed == needed


def test_the_read_only_role_may_list_every_kind_and_do_nothing_else():
    role = yaml.safe_load((ROOT / "deploy" / "reader.yaml").read_text())
    assert all(rule["verbs"] == ["list"] for rule in role["rules"])
    assert {
        (group, name) for rule in role["rules"] for group in rule["apiGroups"] for name in rule["resources"]
    } == {
        (api_version.rpartition("/")[0], kind.plural)
        for kind in KINDS.values()
        if kind.use is not Use.NOT_READ
        for api_version in kind.api_versions
    }


def test_the_manual_gives_the_dump_command_that_the_warning_does():
    page = re.sub(r"\\\n *", "", (ROOT / "docs" / "input.md").read_text())
    assert {DUMP_COMMAND, DEVICES_DUMP_COMMAND} <= set(map(str.strip, page.splitlines()))


def test_the_table_names_each_kind_as_the_api_server_does(control_plane):
    for name, kind in BUILT_IN_KINDS.items():
        (api_version,) = kind.api_versions
        root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
        served = {each["name"]: each for each in control_plane.api.request("GET", root)["resources"]}
        assert (served[kind.plural]["kind"], served[kind.plural]["namespaced"]) == (name, kind.namespaced)
        assert kind.short is None or kind.short in served[kind.plural]["shortNames"]
