import re

import pytest

from metalfleet.cli.main import main
from metalfleet.review.graph import mermaid
from metalfleet.review.model import Change
from metalfleet.stacks.component_config import ComponentConfig, Link
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.shared_config import ClusterArgs
from support.settings import ROOT


class Hub(ComponentConfig):
    key = "hub"
    cluster: str
    targets: tuple[str, ...] = ()

    def uses(self):
        return {"cluster": self.cluster}

    def links(self, environment):
        return [Link("manages", target) for target in self.targets]


def drawn(*entries, clusters, changes=()):
    return mermaid(Environment(entries, dict.fromkeys(clusters, ClusterArgs(kubeconfig="k"))), changes)


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*.yaml")), ids=lambda file: file.stem)
def test_every_example_is_drawn_with_each_component_and_no_loose_arrow(file, capsys):
    assert main(["graph", str(file)]) == 0
    text = capsys.readouterr().out
    assert all(f'["{entry.name}<br>' in text for entry in Environment.from_file(file).components)
    assert {*re.findall(r"\bn\d+\b(?![-.])", text)} == {*re.findall(r"\b(n\d+)\(?\[", text)}


def test_an_arrow_leads_to_the_cluster_in_which_another_component_runs():
    text = drawn(
        Hub(name="a", cluster="top", targets=["edge"]),
        Hub(name="b", cluster="edge"),
        clusters=["top", "edge"],
    )
    source, target = (
        re.search(r'(\w+)\["a<br>', text)[1],
        re.search(r'subgraph (\w+)\["cluster edge', text)[1],
    )
    assert f'{source} -->|"manages"| {target}' in text


def test_a_thousand_spokes_are_one_box_that_counts_the_changed():
    spokes = [f"edge-{number}" for number in range(1000)]
    changes = [Change("hub", "ManagedCluster", name, "add") for name in spokes[:3]]
    text = drawn(Hub(name="hub", cluster="top", targets=spokes), clusters=["top", *spokes], changes=changes)
    assert "1000 clusters (3 changed)" in text
    assert "hub (changed)" in text
    assert "cluster top (changed)" not in text
    assert len(text.splitlines()) < 10


def test_a_name_cannot_leave_its_label():
    text = drawn(Hub(name="hub", cluster="top", targets=['"]) <b>`x`\nclick n0']), clusters=["top"])
    assert '(["#34;#93;) #60;b#62;#96;x#96;#10;click n0"])' in text


def arrows(text):
    labels = dict(re.findall(r'(n\d+)\(?\["([^"<]*)', text))
    return {(labels[a], verb, labels[b]) for a, verb, b in re.findall(r'(n\d+) -->\|"(.*)"\| (n\d+)', text)}


def test_hosts_join_the_clusters_that_are_on_them():
    found = arrows(mermaid(Environment.from_file(ROOT / "examples" / "datacenter.yaml")))
    assert ("bare-metal", "manages", "10 hosts") in found
    assert {end for start, _, end in found if start == "10 hosts"} == {
        "cluster rancher",
        "cluster store",
        "cluster edge",
    }


def test_an_arrow_to_the_box_that_it_starts_in_is_words_as_mermaid_would_hide_it():
    text = drawn(Hub(name="a", cluster="top", targets=["top", "edge"]), clusters=["top", "edge"])
    assert arrows(text) == {("a", "manages", "cluster edge")}
    assert "manages this cluster" in text
