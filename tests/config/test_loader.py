import pytest

from vsched.config.loader import default_config, load_config
from vsched.config.profile import FitArgs, InterPodAffinityArgs, PreemptionArgs, SpreadArgs
from vsched.errors import ConfigError, InputWarning

HEADER = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
ZONE = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
(DEFAULT,) = default_config().profiles


def names(*plugins):
    return [{"name": plugin} if isinstance(plugin, str) else plugin for plugin in plugins]


def with_plugins(**points):
    return {"profiles": [{"plugins": points}]}


def with_args(name, **args):
    return {"profiles": [{"pluginConfig": [{"name": name, "args": args}]}]}


def with_ratio(*points):
    shape = [{"utilization": utilization, "score": score} for utilization, score in points]
    strategy = {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": shape}}
    return with_args("NodeResourcesFit", scoringStrategy=strategy)


def with_added(**requirement):
    affinity = {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [requirement]}]}}
    return with_args("NodeAffinity", addedAffinity=affinity)


def with_constraints(*constraints):
    return with_args("PodTopologySpread", defaultingType="List", defaultConstraints=constraints)


def profile(config):
    (only,) = load_config(config).profiles
    return only


def test_the_default_profile():
    assert DEFAULT.scheduler_name == "default-scheduler"
    assert DEFAULT.percentage_of_nodes_to_score is None
    assert " ".join(DEFAULT.plugins["filter"]) == (
        "NodeUnschedulable NodeName TaintToleration NodeAffinity NodePorts NodeResourcesFit "
        "VolumeRestrictions NodeVolumeLimits VolumeBinding VolumeZone PodTopologySpread InterPodAffinity "
        "DynamicResources NodeDeclaredFeatures"
    )
    assert DEFAULT.plugins["postFilter"] == ("DynamicResources", "DefaultPreemption")
    assert DEFAULT.plugins["permit"] == ()
    assert DEFAULT.weights == {
        "TaintToleration": 3,
        "NodeAffinity": 2,
        "NodeResourcesFit": 1,
        "VolumeBinding": 1,
        "PodTopologySpread": 2,
        "InterPodAffinity": 2,
        "DynamicResources": 2,
        "NodeResourcesBalancedAllocation": 1,
        "ImageLocality": 1,
    }


def test_a_filter_enabled_again_moves_first_and_one_also_disabled_moves_last():
    filters = {"enabled": names("NodeName", "NodePorts"), "disabled": names("NodeName")}
    order = profile(with_plugins(filter=filters)).plugins["filter"]
    assert (order[0], order[-1]) == ("NodePorts", "NodeName")
    assert sorted(order) == sorted(DEFAULT.plugins["filter"])


def test_a_default_listed_in_multi_point_keeps_its_place_and_loses_its_weight():
    merged = profile(with_plugins(multiPoint={"enabled": names("NodeAffinity", "TaintToleration")}))
    assert merged.plugins == DEFAULT.plugins
    assert merged.weights == {**DEFAULT.weights, "NodeAffinity": 1, "TaintToleration": 1}


def test_a_score_weight_beats_a_multi_point_weight():
    config = with_plugins(
        multiPoint={"enabled": [{"name": "ImageLocality", "weight": 9}]},
        score={"enabled": [{"name": "ImageLocality", "weight": 4}], "disabled": names("*")},
    )
    assert profile(config).weights == {"ImageLocality": 4}


def test_a_star_in_multi_point_removes_every_default():
    enabled = names("DefaultBinder", "PrioritySort", "NodeName")
    plugins = profile(with_plugins(multiPoint={"enabled": enabled, "disabled": names("*")})).plugins
    assert {point: value for point, value in plugins.items() if value} == {
        "queueSort": ("PrioritySort",),
        "filter": ("NodeName",),
        "bind": ("DefaultBinder",),
    }


def test_a_plugin_that_can_do_without_its_pre_stage_may():
    config = with_plugins(preFilter={"disabled": names("NodeAffinity")})
    assert "NodeAffinity" in profile(config).plugins["filter"]


def test_a_profiles_percentage_beats_the_global_one():
    profiles = [{"schedulerName": "a"}, {"schedulerName": "b", "percentageOfNodesToScore": 0}]
    config = load_config({"percentageOfNodesToScore": 30, "profiles": profiles})
    assert [entry.percentage_of_nodes_to_score for entry in config.profiles] == [30, 0]


@pytest.mark.parametrize(
    ("config", "field", "expected"),
    [
        (with_args("NodeResourcesFit", kind="NodeResourcesFitArgs", scoringStrategy=None), "fit", FitArgs()),
        (
            with_args(
                "NodeResourcesFit", scoringStrategy={"type": "MostAllocated", "resources": names("a/b")}
            ),
            "fit",
            FitArgs("MostAllocated", (("a/b", 1),)),
        ),
        (with_ratio((0, 1), (90, 10)), "fit", FitArgs("RequestedToCapacityRatio", shape=((0, 1), (90, 10)))),
        (
            with_args("NodeResourcesFit", ignoredResources=["a/b"], ignoredResourceGroups=["c"]),
            "fit",
            FitArgs(ignored_resources={"a/b"}, ignored_resource_groups={"c"}),
        ),
        (
            with_args("NodeResourcesBalancedAllocation", resources=names("cpu")),
            "balanced_resources",
            ("cpu",),
        ),
        (with_args("PodTopologySpread", defaultingType="System"), "spread", SpreadArgs()),
        (with_constraints(), "spread", SpreadArgs((), system_defaulted=False)),
        (
            with_args("InterPodAffinity", hardPodAffinityWeight=0),
            "inter_pod_affinity",
            InterPodAffinityArgs(0),
        ),
        (with_args("DefaultPreemption"), "preemption", PreemptionArgs(100, 0)),
        (with_args("DefaultPreemption", minCandidateNodesAbsolute=0), "preemption", PreemptionArgs(10, 0)),
        (with_args("DefaultPreemption", minCandidateNodesPercentage=5), "preemption", PreemptionArgs(5, 100)),
    ],
)
def test_args_are_defaulted(config, field, expected):
    assert getattr(profile(config), field) == expected


def test_added_affinity_is_kept():
    (term,) = profile(
        with_added(key="a", operator="Gt", values=["3"])
    ).added_affinity.required.node_selector_terms
    assert term.match_expressions[0].values == ("3",)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"kind": "Pod"}, "kind: expected KubeSchedulerConfiguration, found 'Pod'"),
        ({"apiVersion": "kubescheduler.config.k8s.io/v1alpha1"}, "v1alpha1' is not supported"),
        ({"extenders": [{"filterVerb": "filter"}]}, "extenders[0]: object missing required field urlPrefix"),
        ({"profile": []}, "unknown field 'profile'"),
        ({"leaderElection": {"elect": True}}, "leaderElection: unknown field 'elect'"),
        ({"percentageOfNodesToScore": 101}, "percentageOfNodesToScore: expected int <= 100"),
        ({"podInitialBackoffSeconds": 11}, "podMaxBackoffSeconds: cannot be less"),
        ({"profiles": [{"schedulerName": "a"}, {}]}, "profiles[1].schedulerName: required"),
        ({"profiles": [{"schedulerName": "a"}] * 2}, "profiles[1].schedulerName: 'a' is listed twice"),
        (with_plugins(prefilter={}), "profiles[0].plugins: unknown field 'prefilter'"),
        (with_plugins(score={"enabled": names("Gpu")}), "unknown plugin 'Gpu'; the known ones are AzureDis"),
        (with_args("NodeResourceFit"), "pluginConfig[0]: unknown plugin 'NodeResourceFit'"),
        (with_plugins(score={"enabled": names("NodeName")}), "enabled[0]: NodeName is not a score plugin"),
        (with_plugins(filter={"enabled": names("NodeName") * 2}), "filter: NodeName is enabled twice"),
        (
            with_plugins(multiPoint={"enabled": names("NodeName") * 2}),
            "multiPoint: NodeName is enabled twice",
        ),
        (with_plugins(queueSort={"disabled": names("*")}), "needs a queueSort plugin"),
        (with_plugins(multiPoint={"disabled": names("DefaultBinder")}), "needs a bind plugin"),
        (
            with_plugins(preScore={"disabled": names("*")}),
            "TaintToleration runs at score without its preScore",
        ),
        (with_plugins(preFilter={"disabled": names("NodePorts")}), "NodePorts runs at filter without"),
        (
            with_plugins(preFilter={"disabled": names("*")}, filter={"disabled": names("*")}),
            "VolumeBinding runs at reserve, preBind without its preFilter",
        ),
        ({"profiles": [{"pluginConfig": names("NodeAffinity") * 2}]}, "pluginConfig[1]: 'NodeAffinity' is"),
        (with_args("NodeResourcesFit", kind="NodeAffinityArgs"), "args.kind: must be NodeResourcesFitArgs"),
        (with_args("NodeResourcesFit", scoringStrategy={}), "scoringStrategy: object missing required field"),
        (with_args("NodeResourcesFit", ignoredResources=["a b"]), "'a b' is not a valid name"),
        (with_args("NodeResourcesFit", ignoredResourceGroups=["a/b"]), "cannot contain '/'"),
        (
            with_args("NodeResourcesFit", scoringStrategy={"type": "RequestedToCapacityRatio"}),
            "needs a shape",
        ),
        (with_ratio((5, 0), (5, 1)), "shape[1].utilization: must be greater"),
        (with_ratio((5, 11)), "shape[0].score: expected int <= 10"),
        (with_args("NodeResourcesBalancedAllocation", resources=[{"name": "a", "weight": 2}]), "must be 1"),
        (with_args("NodeResourcesBalancedAllocation", resources=names("a", "a")), "'a' is listed twice"),
        (with_added(key="a", operator="Exists", value="b"), "matchExpressions[0]: unknown field 'value'"),
        (with_added(key="a", operator="Lt", values=["b"]), "Lt needs an integer"),
        (with_added(key="a", operator="In", values=["b c"]), "not a valid label value"),
        (with_args("PodTopologySpread", defaultConstraints=[ZONE]), "defaultingType: must be List"),
        (with_constraints({**ZONE, "labelSelector": {}}), "labelSelector: must be absent"),
        (with_constraints(ZONE, ZONE), "defaultConstraints[1]: ('zone', 'DoNotSchedule') is listed twice"),
        (
            with_args("DefaultPreemption", minCandidateNodesPercentage=0, minCandidateNodesAbsolute=0),
            "cannot both be 0",
        ),
        (with_args("VolumeBinding", shape=[{"score": 1}] * 2), "shape[1].utilization: must be greater"),
        (with_args("DynamicResources", bindingTimeout="10ms"), "bindingTimeout: must be a duration of at"),
        (with_plugins(placementScore={"enabled": names("NodePorts")}), "not a placementScore plugin"),
        (with_args("DynamicResources", filterTimeout="-1s"), "filterTimeout: must be a duration"),
    ],
)
def test_a_bad_configuration_is_one_line_with_the_field(config, message):
    with pytest.raises(ConfigError, match=r"^scheduler configuration: .*\Z") as caught:
        load_config(config)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "config",
    [
        with_plugins(score={"disabled": names("NodeResourceLimits")}),
        with_args("NodeLabel", presentLabels=["a"]),
        with_args("ImageLocality", weight=3),
    ],
)
def test_an_entry_that_upstream_ignores_is_a_warning(config):
    with pytest.warns(InputWarning, match="has no effect"):
        assert profile(config) == DEFAULT


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "leaderElection: {leaderElect: no}\nclientConnection: {qps: 50}\nprofiles:\nextenders: []\n",
        "{" + HEADER.replace("\n", ", ") + "}",
        '{"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}',
    ],
)
def test_a_file_is_loaded(tmp_path, text):
    (tmp_path / "config").write_text(text)
    assert load_config(tmp_path / "config") == default_config()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "found 0 documents"),
        (f"{HEADER}---\n{HEADER}", "found 2 documents"),
        ("[1]", "expected a KubeSchedulerConfiguration object"),
        ("profiles: []", "kind: expected KubeSchedulerConfiguration"),
        ('{"kind": ', "invalid YAML"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "config").write_text(text)
    with pytest.raises(ConfigError, match=f"config: .*{message}"):
        load_config(tmp_path / "config")
