"""The HTML page, as headless Chromium draws it."""

import contextlib
import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.engine.builders import pod
from tests.whatif.builders import deployment, owned, write, zoned
from vsched import synthetic
from vsched.cli.main import main

HOSTILE = [
    '</script><script>document.title="owned"</script>',
    "<img src=x onerror=\"document.title='owned'\">",
    '<a href="#owned">link</a> {{ 7 * 7 }} %{z} <!--',
]
CLUSTER = [
    *(zoned(name, name) for name in HOSTILE),
    *(owned(f"low-{name}", "3", on=name) for name in HOSTILE),
    owned(f"high-{HOSTILE[1]}", "2", priority=5),
    pod(HOSTILE[2], container={"resources": {"requests": {f"x.io/{HOSTILE[1]}": "1"}}}),
    pod("elsewhere", schedulerName=HOSTILE[0]),
]
PAGES = {
    "schedule": (CLUSTER, ["schedule"]),
    "capacity": (CLUSTER, ["capacity", "--pod", "web.json"]),
    "drain": (CLUSTER, ["drain", "--node", HOSTILE[1]]),
    "each": (CLUSTER, ["drain", "--each", "node"]),
    "size": (CLUSTER, ["size", "--like", HOSTILE[2]]),
    "compare": (CLUSTER, ["compare", "--seed", "1", "--seed", "2"]),
    "large": (synthetic.generate("mixed", 5000, 5000), ["schedule"]),
    "no nodes": ([pod("web")], ["schedule"]),
}
# A script put first in each page, to catch errors. Once the charts are drawn, it points at the first node.
PROBE = """<script>
const faults = [], pause = () => new Promise(resume => setTimeout(resume, 200));
addEventListener("error", event => faults.push(event.message));
addEventListener("securitypolicyviolation", event => faults.push(event.blockedURI));
addEventListener("load", async () => {
  await pause();
  const all = selector => [...document.querySelectorAll(selector)], maps = all(".map");
  for (const area of all(".map .nsewdrag")) {
    const { x, y } = area.getBoundingClientRect();
    area.dispatchEvent(new MouseEvent("mousemove", { bubbles: true, clientX: x + 2, clientY: y + 2 }));
    await pause();
  }
  parent.postMessage([name, {
    faults,
    title: document.title,
    text: document.body.innerText,
    labels: all("svg text").map(each => each.textContent),
    hover: all(".hoverlayer").map(each => each.textContent).join(""),
    cells: maps.map(map => map.data[0].text.flat().filter(Boolean).length),
    pixels: maps.map(map => map.querySelector(".hm image").getBBox().width / map.data[0].z[0].length),
    undrawn: all(".chart").filter(each => !each.querySelector(".point, .hm image")).length,
    foreign: all("img, a, iframe, link").length,
    requests: performance.getEntriesByType("resource").length,
    height: document.body.scrollHeight,
  }], "*");
});
</script>"""
INDEX = """<meta charset="utf-8"><pre></pre><script>
const found = {};
onmessage = ({ data: [name, own] }) => {
  found[name] = own;
  document.querySelector("pre").textContent = JSON.stringify(found);
};
</script>"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """Return what the browser makes of each page. They are frames of one document, since it starts slowly."""
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    folder = tmp_path_factory.mktemp("pages")
    index = INDEX
    write(folder / "web.json", [deployment("web", 1)])
    for name, (objects, args) in PAGES.items():
        page = folder / f"{name}.html"
        with contextlib.chdir(folder), pytest.raises(SystemExit) as ended:
            main([*args, str(write(folder / "cluster.json", list(objects))), "--report", page.name])
        assert not ended.value.code
        page.write_text(page.read_text("utf-8").replace("<title>", f"{PROBE}<title>", 1), "utf-8")
        index += f'<iframe name="{name}" src="{page.name}" width="1200" height="600"></iframe>'
    (folder / "index.html").write_text(index)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder / 'profile'}"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [browser, *flags, "--virtual-time-budget=10000", "--dump-dom", (folder / "index.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=900, check=True).stdout
    return json.loads(html.unescape(re.search("<pre>(.*)</pre>", shown, re.S)[1]))


@pytest.mark.parametrize("name", PAGES)
def test_a_page_draws_its_charts_and_loads_and_runs_nothing_else(pages, name):
    found = pages[name]
    assert found["title"].startswith(f"vsched {PAGES[name][1][0]}")
    assert (found["faults"], found["foreign"], found["requests"], found["undrawn"]) == ([], 0, 0, 0)


def test_hostile_names_are_shown_as_text(pages):
    found = pages["schedule"]
    for expected in (f"default/low-{HOSTILE[0]}", f"default/high-{HOSTILE[1]}", f"default/{HOSTILE[2]}"):
        assert expected in found["text"]
    assert set(HOSTILE) <= set(found["labels"])
    assert found["hover"] == f"{HOSTILE[0]}50% after"


def test_utilisation_and_reasons(pages):
    assert {"before", "75.0%", "after", "66.7%", "OtherScheduler"} <= set(pages["schedule"]["labels"])


@pytest.mark.parametrize(
    ("name", "words", "cells"),
    [
        ("schedule", "1 of 3 pending pods scheduled on 3 nodes, 1 running pod preempted.", [3]),
        ("capacity", "4 more copies of Deployment default/web fit", [3]),
        ("drain", f"Draining {HOSTILE[1]} displaces 1 pod", [3]),
        ("each", "3 of 3 strand pods", [3]),  # the pod that moves preempts one, which is then stranded
        ("size", f"With 1 node of type {HOSTILE[2]}", [4]),
        ("compare", "seed 2", [3, 3]),
        ("no nodes", "no nodes available", []),
    ],
)
def test_each_command_tells_its_answer_and_maps_its_nodes(pages, name, words, cells):
    assert words in pages[name]["text"]
    assert pages[name]["cells"] == cells


def test_five_thousand_nodes_fit_a_screen(pages):
    found = pages["large"]
    assert found["cells"] == [5000]
    assert found["pixels"][0] >= 4
    assert found["height"] < 900
