import pytest

from fedloom.config import job, loading
from fedloom.errors import InputError

BASE = "name: heart\nlabel: disease\nsites:\n  a: {data: a.csv}\n  b: b.csv\n"


@pytest.fixture
def load(tmp_path):
    def load(text, *assignments, encoding="utf-8", **keys):
        (tmp_path / "f.yaml").write_bytes(text.encode(encoding))
        return loading.load(tmp_path / "f.yaml", keys, assignments)

    return load


def test_three_keys_are_enough_and_paths_count_from_the_file(load, tmp_path):
    federation = load(BASE)
    assert (federation.mode, federation.weighting, federation.needed) == (
        "horizontal",
        "contribution",
        2,
    )
    assert federation.locate(federation.sites["b"].data) == str(tmp_path / "b.csv")


def test_names_that_yaml_would_turn_into_values_stay_text(load):
    sites = "sites: {no: a.csv, 1: b.csv, null: c.csv, Hôpital Nord: d.csv}"
    federation = load(f"name: 2024\nlabel: no\nid: 010\n{sites}")
    assert list(federation.sites) == ["1", "Hôpital Nord", "no", "null"]
    assert (federation.name, federation.label, federation.id) == ("2024", "no", "010")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_line_ends_and_byte_order_marks_change_nothing(load, encoding):
    assert load(BASE.replace("\n", "\r\n"), encoding=encoding) == load(BASE)


def test_numbers_times_anchors_and_empty_blocks_read_as_meant(load):
    text = "name: x\nmlflow:\ntraining: {learning_rate: 1e-3}\ndeadline: 30m\nsites:\n"
    federation = load(
        text + "  a: &usual {data: a.csv, max_rows: 1_000}\n  b: {<<: *usual, data: b.csv}\n"
    )
    assert (federation.training.learning_rate, federation.deadline) == (0.001, 1800)
    assert (federation.sites["b"].data, federation.sites["b"].max_rows) == ("b.csv", 1000)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("round: 5", "unknown key 'round'. Did you mean 'rounds'?"),
        (
            "training: {lerning_rate: 1}",
            "unknown key 'training.lerning_rate'. Did you mean 'learning_rate'",
        ),
        ("  c: {dta: c.csv}", "unknown key 'sites.c.dta'. Did you mean 'data'"),
        ("label: other", "line 6: the key 'label' is given twice"),
        ("  a: again.csv", "line 6: the key 'a' is given twice"),
        ("rounds: many", "rounds is 'many': expected a valid integer"),
        ("validation: 15", "validation is '15': expected less than or equal to 0.9"),
        ("weighting: best", "weighting is 'best': expected one of contribution"),
        ("model: forest", "model is 'forest': expected trees, additive, linear, mlp"),
        ("mode: vertical", "mode: vertical needs id"),
        ("mode: vertical\nid: p\ntest: t.csv", "mode: vertical has no use for test"),
        ("share_labels: true", "mode: horizontal has no use for share_labels"),
        ("quorum: 3", "quorum is 3, but there are 2 sites"),
        ("mlflow: {alias: latest}", "MLflow reserves"),
        ("seed:\u00a01\nrounds: 2", "no-break space"),
        ("\tseed: 1", "line 6 is not valid YAML"),
        ("ignore: " + "[" * 30 + "]" * 30, "nested more than 20 levels"),
        ("ignore: " + "[" * 5000 + "]" * 5000, "nested more than 20 levels"),
        ("ignore: &a [*a]", "nested more than 20 levels"),
        ("".join(f"  s{n}: x.csv\n" for n in range(1000)), "at most 1000"),
        ("# " + "x" * 2**22, "is over 4 MiB"),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_is_named(load, extra, message):
    with pytest.raises(InputError) as raised:
        load(BASE + extra)
    assert message in str(raised.value)
    assert "f.yaml" in str(raised.value)


def test_aliases_cannot_blow_up_a_small_file(load):
    levels = "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(9))
    with pytest.raises(InputError, match="expands to more than"):
        load("k0: &k0 x\n" + levels)


def test_keywords_and_assignments_go_over_the_file(load):
    text = BASE + "model: mlp\ntraining: {epochs: 3, batch_size: 8}"
    federation = load(text, "model.hidden=[4]", "sites.b.max_rows=9", training={"epochs": 5})
    assert (federation.training.epochs, federation.training.batch_size) == (5, 8)
    assert (federation.model.hidden, federation.sites["b"].data) == ((4,), "b.csv")


def test_a_named_optimizer_comes_as_torch_has_it(load):
    recipe = load(BASE + "training: {optimizer: sgd}").recipe
    assert recipe.is_plain
    assert (recipe.decay, recipe.min_steps, recipe.correct_drift, recipe.epochs) == (1, 0, False, 2)


def test_local_keys_and_spelt_out_defaults_leave_the_job_alone(load):
    usual = job.job(load(BASE))
    local = "rounds: 3\npatience: 0\nquorum: 1\nignore: [x]\nseed: 0\nweighting: contribution"
    assert job.job(load(BASE.replace("a.csv", "elsewhere.csv") + local)) == usual
    assert job.differences(usual, job.job(load(BASE + "seed: 1"))) == [
        "seed is 1 here but the default there"
    ]


def test_the_job_changes_with_the_models_code_and_what_that_imports(load, tmp_path):
    (tmp_path / "net.py").write_text("from sizes import WIDTH\n")
    jobs = []
    for sizes in (b"WIDTH = 1\n", b"WIDTH = 1\r\n", b"WIDTH = 2\n"):
        (tmp_path / "sizes.py").write_bytes(sizes)
        jobs.append(job.job(load(BASE + "model: net.py:build")))
    assert jobs[0] == jobs[1] != jobs[2]
