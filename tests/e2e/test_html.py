"""`explain --html`, and what `ui` does without a display."""

import os
from html.parser import HTMLParser

import pytest


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links |= {value for name, value in attrs if name in ("href", "src")}

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("name", ["llama3-8b-one-node", "wan-720p"])
def test_the_page_stands_alone_and_agrees_with_the_report(meshwright, examples, tmp_path, name):
    meshwright("plan", examples / f"{name}.yaml", "-o", "plan.yaml")
    report = meshwright.json("explain", "plan.yaml", "--html", "page.html")
    page = Page(tmp_path / "page.html")
    assert page.links == {"#hardware"}
    assert "script" not in page.tags
    assert f"{report['mfu']:.1%}" in page.text
    assert f"rank {report['world_size'] - 1}\n" in page.text
    for stage in range(report["layout"]["pp"]):
        assert f"stage {stage}" in page.text
    for group, traffic in report["time"]["groups"].items():
        assert group in page.text or traffic["busy_s"] < 5e-4 * report["step_time_s"]
    assert "forward: micro-batch 0" in page.text
    assert {"details", "polyline"} <= page.tags
    assert "attention" in page.text


def test_a_users_text_stays_text(meshwright, examples, tmp_path):
    markup = "</pre></title><script>alert('&amp;')</script><img src=x>"
    config = tmp_path / "<marquee>.json"
    config.write_text(
        '{"model_type": "llama", "num_hidden_layers": 4, "hidden_size": 512,'
        ' "num_attention_heads": 8, "intermediate_size": 1024, "vocab_size": 1000}'
    )
    plan = (examples / "llama3-8b-one-node.yaml").read_text().replace("llama3-8b", config.name)
    (tmp_path / "plan.yaml").write_bytes(f"# {markup}\n{plan}".encode() + b"# caf\xe9\n")
    meshwright("explain", "plan.yaml", "--html", "page.html")
    page = Page(tmp_path / "page.html")
    assert markup in page.text
    assert not page.tags & {"script", "img", "marquee"}


def test_the_page_does_not_replace_the_plan(meshwright, write_plan, tiny):
    plan = write_plan(**tiny, cluster={"gpu": "h100", "gpus": 1})
    before = plan.read_text()
    meshwright("explain", plan, "--html", plan, status=2)
    assert plan.read_text() == before


def test_without_a_display_ui_points_to_the_page(meshwright):
    variables = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    assert "--html" in meshwright("ui", env=variables, status=2).stderr
