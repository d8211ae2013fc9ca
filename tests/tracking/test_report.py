import dataclasses
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

from fedloom.methods.slices import Slice
from fedloom.summary import Pair
from fedloom.tracking.report import charts, drawing, render
from tests.results import people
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
    right = summary.metrics["test"]["accuracy"]
    (low, high), usual = summary.intervals["test"]["accuracy"], summary.appraisals["test"].constant
    assert opening.startswith(
        " A linear model predicts 'left' (no or yes) from 1,200 rows at 4 sites."
    )
    assert (
        f"On the test set of 300 rows, the model is right {right:.1%} "
        f"of the time (95% interval: {low:.1%} to {high:.1%}), against {usual['accuracy']:.1%} for "
        "always answering 'yes'."
    ) in opening
    assert "3 of 4 sites helped" in opening
    assert f"Site '{ODD}' needs a look. {summary.sites[ODD].verdict}" in opening


def test_users_text_stays_text_and_nothing_is_fetched(churn):
    markup = '"></title></style><script>alert(1)</script>'
    site = {"verdict": markup, "notes": (markup,), "rounds_absent": (2,), "absences": {2: markup}}
    summary = churn.history.summary
    column = summary.columns[0].model_copy(update={"name": markup, "shape": ((markup, 1.0),) * 5})
    group = Slice(name=markup, rows=10, metrics={"precision": 1.0})
    test = summary.appraisals["test"].model_copy(
        update={"groups": {markup: (group,)}, "groups_threshold": 0.5}
    )
    texts = dict.fromkeys(("name", "start_from", "label", "positive"), markup)
    more = {"notes": (markup,), "columns": (column,), "appraisals": {"test": test}}
    page = Page(changed(churn.history, {"va": site}, **texts, **more))
    assert not {"script", "img", "link", "a", "iframe"} & set(page.tags)
    assert not re.search(r"url\(|@import|https?:", page.source)
    for section in (
        "opening",
        "scores",
        "threshold",
        "columns",
        "groups",
        "sites",
        "absences",
        "notes",
    ):
        assert markup in page.sections[section]


def test_each_site_sees_the_model_against_training_alone(churn):
    scores = {
        "Cleveland": {
            "metrics": {"accuracy": 0.9},
            "alone": {"accuracy": 0.85},
            "together": "better",
            "gain": 0.1,
            "gain_interval": (0.05, 0.15),
        },
        "hungary": {"metrics": {"accuracy": 0.7}, "alone": {"accuracy": 0.8}, "together": None},
        "va": {"alone": {}},
        ODD: {"alone": {}},
    }
    page = Page(changed(churn.history, scores))
    assert "Cleveland better 0.100 0.0500 to 0.150 90.0% 85.0%" in page.sections["joining"]
    assert re.search("hungary not clearly different .* 70.0% 80.0%", page.sections["joining"])
    assert "better at Cleveland and not clearly different at hungary" in page.sections["opening"]


def test_absences_are_grouped_by_reason(churn):
    reasons = {1: "late", 2: "late", 3: "late", 5: "killed", 7: "late"}
    page = Page(
        changed(churn.history, {"va": {"rounds_absent": tuple(reasons), "absences": reasons}})
    )
    assert "va 1\N{EN DASH}3, 7 late va 5 killed" in page.sections["absences"]


def test_a_site_that_has_left_is_shown_as_absent(churn):
    history = changed(churn.history, {"va": {"rounds_absent": (3,), "weight": 0.0}})
    last = history.entries[-1]
    shares = {site: share for site, share in last.record.shares.items() if site != "va"}
    record = last.record.model_copy(update={"shares": shares})
    history.entries = [*history.entries[:-1], dataclasses.replace(last, record=record)]
    page = Page(history)
    assert "va absent" in page.sections["sites"]
    assert "va: absent" in page.sections["weights"]
    assert "2 of 4 sites helped" in page.sections["opening"]


def test_influence_neither_blames_sound_sites_nor_clears_the_suspect(churn):
    rows = dict(charts.influence(churn.history, churn.history.summary).rows)
    assert np.min(churn.history.mean_influence()) < 0
    assert set(rows.pop(f"{ODD} (1)")) == {("background: var(--hatched)", "")}
    assert {text for cells in rows.values() for _, text in cells[1:]} == {"≈ 0"}


def test_a_site_whose_label_is_in_thousands_is_told_so(tmp_path):
    keys = people.keys(300, 4, "cost")
    keys["sites"]["site-1"]["cost"] /= 1000
    page = Page(train(tmp_path, **keys).history)
    assert "'site-1' needs a look. Its 'cost' is on another scale" in page.sections["opening"]
    for section in ("opening", "scores", "errors", "columns", "sites", "notes"):
        assert not re.search(r"inverted|\de[+-]\d", page.sections[section])
    assert "or more" in page.sections["errors"]


def test_no_site_is_called_alike_to_a_suspect(churn):
    pairs = [Pair(sites=("va", other), relation="homogeneous") for other in (ODD, "hungary")]
    influence = Page(changed(churn.history, pairs=pairs)).sections["influence"]
    assert influence.endswith("Alike (homogeneous): va and hungary.")


def test_a_column_that_gives_the_label_away_comes_before_any_score(churn):
    opening = Page(changed(churn.history, giveaways=("closed",))).sections["opening"]
    assert opening.index("The column 'closed' gives the label away.") < opening.index("is right")


@pytest.mark.parametrize(
    ("best", "said"), [(1, "after 2 rounds that did not beat it"), (3, "was still improving")]
)
def test_an_early_stop_claims_only_what_the_rounds_showed(churn, best, said):
    opening = Page(changed(churn.history, stopped_early=True, best_round=best)).sections["opening"]
    assert said in opening


def test_a_vertical_regression_shows_overlap_and_no_influence(joint):
    page = Page(joint.history)
    assert "is typically off by" in page.sections["opening"]
    assert "500 distinct IDs" in page.sections["overlap"]
    assert "2 sites 400 80.0%" in page.sections["overlap"]
    assert not {"influence", "threshold"} & page.sections.keys()
    assert "insurer.income" in page.sections["columns"]


def test_one_site_one_round_and_nothing_held_out(tmp_path):
    page = Page(train(tmp_path, **horizontal("a", ()), rounds=1, validation=0).history)
    assert "has not been scored" in page.sections["opening"]
    assert (page.tags.count("svg"), "learning" in page.sections) == (1, False)


def test_many_sites_get_grids_and_the_suspect_comes_first(tmp_path):
    names = [f"site-{n:02}" for n in range(12)]
    page = Page(train(tmp_path, **horizontal(names, ["site-07"], rows=120), rounds=2).history)
    assert re.findall(r"site-\d+", page.sections["sites"])[0] == "site-07"
    assert all(name in page.sections["weights"] for name in names)
    assert page.tags.count("svg") == len(("loss", "accuracy", "ROC", "precision", "calibration"))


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
    svg = ElementTree.fromstring(drawing.by_round("Loss", {"a": values}, 1, 1).drawing)
    labels = [text.text for text in svg.findall(".//g[@class='axis y always_show']//text")]
    assert 1 <= len(set(labels)) == len(labels) <= 12
    assert [0 <= float(dot.get("cy")) <= 244 for dot in svg.iter("circle")] == [True, True]


@pytest.mark.timeout(60)
def test_a_loss_that_moves_only_by_rounding_is_drawn_flat():
    def drawn(*values):
        return re.findall(r' d="(.*?)"', drawing.by_round("Loss", {"a": values}, 0, 0).drawing)

    assert drawn(0.6931471805599453, 0.6931471805599454) == drawn(0.6931472, 0.6931472) != []
