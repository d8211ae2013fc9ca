import dataclasses
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pandas as pd
import pytest

from fedloom.summary import Pair
from fedloom.tracking.report import charts, render
from tests.tracking.trainings import ODD, horizontal, train


class Page(HTMLParser):
    def __init__(self, history):
        super().__init__()
        self.tags, self.sections, self._section = [], {}, None
        self.source = render(history)
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag in ("section", "details"):
            self._section = dict(attributes).get("id", tag)

    def handle_data(self, data):
        if self._section and data.strip() and self.lasttag != "style":
            self.sections[self._section] = f"{self.sections.get(self._section, '')} {data.strip()}"


def changed(history, sites=None, **fields):
    summary = history.summary
    sites = {n: s.model_copy(update=(sites or {}).get(n, {})) for n, s in summary.sites.items()}
    return dataclasses.replace(
        history, summary=summary.model_copy(update={"sites": sites, **fields})
    )


def test_it_opens_with_quality_helpers_and_suspects(churn):
    summary, opening = churn.history.summary, Page(churn.history).sections["opening"]
    assert (
        f"On the test set, the model is right {summary.metrics['test']['accuracy']:.1%}" in opening
    )
    assert "3 of 4 sites helped" in opening
    assert f"Site '{ODD}' needs a look. {summary.sites[ODD].verdict}" in opening


def test_users_text_stays_text_and_nothing_is_fetched(churn):
    markup = '"></title></style><script>alert(1)</script>'
    site = {"verdict": markup, "notes": (markup,), "rounds_absent": (2,), "absences": {2: markup}}
    page = Page(
        changed(churn.history, {"va": site}, name=markup, notes=(markup,), start_from=markup)
    )
    assert not {"script", "img", "link", "a", "iframe"} & set(page.tags)
    assert not re.search(r"url\(|@import|https?:", page.source)
    for section in ("learning", "sites", "absences", "notes"):
        assert markup in page.sections[section]


def test_each_site_sees_the_model_against_training_alone(churn):
    scores = {
        "Cleveland": {
            "metrics": {"accuracy": 0.9},
            "alone": {"accuracy": 0.85},
            "together": "better",
        },
        "hungary": {"metrics": {"accuracy": 0.7}, "alone": {"accuracy": 0.8}, "together": None},
        "va": {"alone": {}},
        ODD: {"alone": {}},
    }
    page = Page(changed(churn.history, scores))
    assert "90.0% 85.0% better" in page.sections["sites"]
    assert "70.0% 80.0% not clearly different" in page.sections["sites"]
    assert "better at Cleveland and not clearly different at hungary" in page.sections["opening"]


def test_absences_are_grouped_by_reason(churn):
    reasons = {1: "late", 2: "late", 3: "late", 5: "killed", 7: "late"}
    page = Page(
        changed(churn.history, {"va": {"rounds_absent": tuple(reasons), "absences": reasons}})
    )
    assert "va 1\N{EN DASH}3, 7 late va 5 killed" in page.sections["absences"]


def test_no_site_is_called_alike_to_a_suspect(churn):
    pairs = [Pair(sites=("va", other), relation="homogeneous") for other in (ODD, "hungary")]
    influence = Page(changed(churn.history, pairs=pairs)).sections["influence"]
    assert influence.endswith("Alike (homogeneous): va and hungary.")


def test_a_column_that_gives_the_label_away_comes_first(churn):
    opening = Page(changed(churn.history, giveaways=("closed",))).sections["opening"]
    assert opening.startswith(" The column 'closed' gives the label away.")


@pytest.mark.parametrize(
    ("best", "said"), [(1, "after 2 rounds that did not beat it"), (3, "was still improving")]
)
def test_an_early_stop_claims_only_what_the_rounds_showed(churn, best, said):
    opening = Page(changed(churn.history, stopped_early=True, best_round=best)).sections["opening"]
    assert said in opening


def test_a_vertical_regression_shows_overlap_and_no_influence(joint):
    page = Page(joint.history)
    assert "is off by" in page.sections["opening"]
    assert "500 distinct IDs" in page.sections["overlap"]
    assert "2 sites 400 80.0%" in page.sections["overlap"]
    assert "influence" not in page.sections


def test_one_site_one_round_and_nothing_held_out(tmp_path):
    page = Page(train(tmp_path, **horizontal("a", ()), rounds=1, validation=0).history)
    assert "has not been scored" in page.sections["opening"]
    assert (page.tags.count("svg"), "learning" in page.sections) == (1, False)


def test_many_sites_get_grids_and_the_suspect_comes_first(tmp_path):
    names = [f"site-{n:02}" for n in range(12)]
    page = Page(train(tmp_path, **horizontal(names, ["site-07"], rows=120), rounds=2).history)
    assert re.findall(r"site-\d+", page.sections["sites"])[0] == "site-07"
    assert all(name in page.sections["weights"] for name in names)
    assert page.tags.count("svg") == len(("loss", "accuracy"))


def test_curves_put_each_score_at_its_own_round(churn):
    history = churn.history
    svg = ElementTree.fromstring(charts.learning(history, history.summary)[0].drawing)
    scores = [*(entry.record.validation for entry in history.entries[1:]), history.last_validation]
    dots = [
        {desc.get("class"): desc.text for desc in dot.iter("desc")}
        for dot in svg.findall(".//g[@class='series serie-0 color-0']/g")
    ]
    assert [dot["x_label"] for dot in dots] == ["1", "2", "3"]
    assert [float(dot["value"]) for dot in dots] == pytest.approx([s["loss"] for s in scores], 1e-5)


@pytest.mark.parametrize("values", [(0, 0), (1, 1), (0.82, 0.8201), (-3, 2e9), (1e-12, 3e-12)])
def test_any_values_fit_a_chart_with_distinct_ticks(values):
    svg = ElementTree.fromstring(charts._curves("Loss", pd.DataFrame({"a": values}), 1).drawing)
    labels = [text.text for text in svg.findall(".//g[@class='axis y always_show']//text")]
    assert 1 <= len(set(labels)) == len(labels) <= 12
    assert [0 <= float(dot.get("cy")) <= 244 for dot in svg.iter("circle")] == [True, True]
