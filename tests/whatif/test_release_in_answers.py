"""Each command names the Kubernetes release that it decided as."""

import json

import pytest

from tests.engine.builders import pod
from tests.engine.test_releases import with_kubelet
from tests.whatif.builders import write


@pytest.mark.parametrize(
    "command",
    [
        "schedule",
        "explain new",
        "capacity --pod pod.json",
        "drain --node n",
        "drain --each node",
        "size --like n",
        "compare --seed 1 --seed 2",
    ],
)
def test_every_answer_names_its_release(run, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "cluster.json", [with_kubelet("n", "v1.32.3"), pod("new")])
    write(tmp_path / "pod.json", [pod("copy")])
    words = [*command.split(), "cluster.json"]
    assert "Kubernetes 1.32, a guess" in run(*words)[1]
    assert (
        json.loads(run(*words, "--kubernetes-version", "1.36", "-o", "json")[1])["summary"][
            "kubernetesVersion"
        ]
        == "1.36"
    )
    assert run(*words, "--kubernetes-version", "new")[0] == 2
