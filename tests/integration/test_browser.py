"""The report and MLflow's pages in a real browser, on a laptop and a phone, behind a login."""

import re
import secrets

import pytest

import fedloom
from fedloom.cli import closing
from fedloom.errors import InputError
from tests.results import people
from tests.support.services import mlflow_in, program
from tests.tracking.trainings import ODD, Space, train

pytestmark = pytest.mark.integration

BROWSER_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
LAPTOP, PHONE = 1366, 390
LONG = [f"University Hospitals {town} Foundation Trust" for town in ("Northam", "Southam")]
SUSPECTS = [LONG[1], ODD]
# The texts that reach past the page's edge, or past the box that should hold them.
CUT_OFF = """() => [...document.querySelectorAll("p, th, td, figcaption, svg")].filter(part =>
    part.getBoundingClientRect().right > document.documentElement.clientWidth + 1
    || (part.tagName == "TD" && part.scrollWidth > part.clientWidth + 1)
).map(part => part.textContent.slice(0, 60))"""


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    names = [*LONG, ODD, "Klinikum Düren", *(f"site {n}" for n in range(26))]
    sites = {name: people.patients(100, seed) for seed, name in enumerate(names)}
    for name in SUSPECTS:
        sites[name]["ill"] = sites[name]["ill"].map({"yes": "no", "no": "yes"})
    keys = people.keys(sites=sites, report_by=["sex", "age"], threshold={"sensitivity": 0.9})
    return train(tmp_path_factory.mktemp("ward"), **keys, compare_alone=True)


@pytest.fixture(scope="module")
def login():
    return {"username": "admin", "password": secrets.token_hex(12)}


@pytest.fixture(scope="module")
def server(tmp_path_factory, login):
    """With MLflow's own logins."""
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "auth.ini").write_text(
        f"[mlflow]\ndefault_permission = READ\ndatabase_uri = sqlite:///{folder}/auth.db\n"
        f"admin_username = admin\nadmin_password = {login['password']}\n"
        "auth_cache_ttl_seconds = 600\n"  # or each request spends a tenth of a second on the hash
    )
    variables = {
        "MLFLOW_AUTH_CONFIG_PATH": str(folder / "auth.ini"),
        "MLFLOW_FLASK_SERVER_SECRET_KEY": secrets.token_hex(16),
    }
    with mlflow_in(folder, "--app-name=basic-auth", **variables) as url:
        yield url


def log_in(patch, username, password):
    patch.setenv("MLFLOW_TRACKING_USERNAME", username)
    patch.setenv("MLFLOW_TRACKING_PASSWORD", password)


@pytest.fixture(scope="module")
def published(server, login, ward):
    with pytest.MonkeyPatch.context() as patch:
        log_in(patch, **login)
        space = Space(server)
        return space, space.publish(ward)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=program("chromium"), args=BROWSER_FLAGS
        )
        yield chromium
        chromium.close()


@pytest.fixture(params=[LAPTOP, PHONE])
def page(browser, login, request):
    """As in a fresh browser."""
    context = browser.new_context(
        viewport={"width": request.param, "height": 900}, http_credentials=login
    )
    context.route("**/assistant/**", lambda route: route.abort())  # it looks for language models
    yield context.new_page()
    context.close()


def test_the_report_fits_draws_its_charts_and_asks_for_nothing(ward, page):
    address, requests = (ward.folder / "report.html").as_uri(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert page.evaluate(CUT_OFF) == []
    for title in ("Loss by round", "ROC", "Precision and recall", "Calibration"):
        line = page.get_by_role("img", name=title).locator(".series path").first
        assert line.bounding_box()["width"] > 150
    bars = page.locator("#columns figure", has_text="age").locator("i")
    young, old = bars.first.bounding_box(), bars.last.bounding_box()
    assert young["width"] > 20 and young["x"] + young["width"] < old["x"] + 2
    assert page.locator("#sites").get_by_text("Its labels contradict").count() == len(SUSPECTS)
    names = page.locator("#weights .heatmap").first.locator("tr + tr th").all_inner_texts()
    assert sorted(names) == ward.history.sites
    assert requests == [address]


def test_the_effect_of_a_column_in_trees_is_drawn_in_steps(page, tmp_path):
    train(tmp_path, **people.keys(model="trees"))
    page.goto((tmp_path / "report.html").as_uri())
    assert page.evaluate(CUT_OFF) == []
    bars = page.get_by_role("img", name="Effect of age").locator("i")
    assert bars.first.bounding_box()["y"] > bars.last.bounding_box()["y"] + 20


def test_the_printed_link_opens_the_run_with_its_report(published, ward, page, capsys):
    from playwright.sync_api import expect

    summary = ward.history.summary.model_copy(update={"mlflow": published[1]})
    closing.show(summary, None, as_json=False)
    link = re.search(r"MLflow: (\S+)", capsys.readouterr().out)[1]
    page.goto(link)
    expect(page.get_by_text(f"linear-{summary.training_id}").first).to_be_attached()
    expect(page.get_by_text("Send your first trace")).to_have_count(0)
    described = page.get_by_text("needs a look.").first
    assert all(f"Site '{name}' needs a look." in described.text_content() for name in SUSPECTS)
    for file, heading in (
        ("report.html", "For whom"),
        ("weights.html", "The weights of all sites"),
    ):
        page.goto("about:blank")
        page.goto(link.replace("?", f"/artifacts/{file}?"))
        expect(page.frame_locator("iframe").get_by_text(heading)).to_be_attached()
        if page.viewport_size["width"] == LAPTOP:  # a phone's width goes to MLflow's own panels
            assert page.frames[-1].evaluate(CUT_OFF) == []


@pytest.mark.parametrize("page", [LAPTOP], indirect=True)
def test_mlflows_pages_show_datasets_models_and_sites_by_name(published, ward, page):
    from playwright.sync_api import expect

    (space, tracked), name = published, f"linear-{ward.history.summary.training_id}"
    experiment = f"{space.uri}/#/experiments/{tracked.experiment_id}"
    page.set_viewport_size({"width": 2200, "height": 900})  # the table draws only what is in sight
    page.goto(f"{experiment}/runs?workflowType=machine_learning")
    row = page.locator(".ag-center-cols-container .ag-row").first
    expect(row).to_contain_text("+29")  # the datasets after the first
    expect(row).to_contain_text(space.name)  # the Models column
    page.goto(f"{experiment}/models")
    expect(page.get_by_role("link", name="linear", exact=True)).to_be_visible()
    page.goto(f"{space.uri}/#/models/{space.name}/versions/1")
    expect(page.get_by_text("champion").first).to_be_visible()
    expect(page.get_by_role("link", name=name)).to_be_visible()
    page.goto(f"{experiment}/runs/{tracked.run_id}/model-metrics")
    page.get_by_placeholder("Search metric charts").fill("site_weight/Klinikum Düren")
    expect(page.locator(".js-plotly-plot .scatterlayer .js-line").first).to_be_attached()
    page.goto(f"{experiment}/runs/{tracked.run_id}/artifacts/sites.json")
    expect(page.get_by_role("cell", name="Klinikum Düren")).to_be_visible()


def test_a_wrong_password_stops_a_training_and_the_right_one_gets_the_model(
    published, server, login, tmp_path, monkeypatch
):
    log_in(monkeypatch, "admin", "not-the-password")
    with pytest.raises(InputError, match="refused the login") as refusal:
        fedloom.run(**people.keys(50), mlflow={"uri": server}, out=tmp_path, quiet=True)
    assert "not-the-password" not in str(refusal.value)
    assert not list(tmp_path.glob("exchange/**/turn"))
    log_in(monkeypatch, **login)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    assert fedloom.load_model(f"models:/{published[0].name}@champion").card.threshold
