"""What sites tell the coordinator, and what it makes of it."""

import numpy as np
import pandas as pd
import pytest

from fedloom.data.schema import MAX_CATEGORIES, FeatureProfile, Features, agreement, sums
from fedloom.data.schema.agreement import agree_features
from fedloom.data.schema.compact import CompactInputs
from fedloom.errors import InputError
from tests.support.tables import agree, everything, patients, read


def site(count=40, sick=("no", "yes"), **columns):
    cells = {"x": np.arange(count) % 7, **columns, "sick": sick}
    return read(pd.DataFrame({name: np.resize(cells[name], count) for name in cells}))


def named(features, name):
    return next(column for column in features.columns if column.name == name)


def test_scaling_is_that_of_the_pooled_training_rows_of_sites_with_ten_values():
    random = np.random.default_rng(0)
    values = [random.normal(1e6 + 5 * i, i + 1, size) for i, size in enumerate([50, 300, 18])]
    profiles = {
        str(i): site(len(v), v=v).feature_profile(np.arange(len(v)) % 2 == 0)
        for i, v in enumerate(values)
    }
    column = named(agree_features(profiles)[0], "v")
    pooled = np.concatenate([v[::2] for v in values[:2]])
    assert (column.mean, column.deviation) == pytest.approx((pooled.mean(), pooled.std()), 1e-9)


def test_the_order_of_sites_columns_and_rows_changes_nothing():
    one, two = patients(seed=1), patients(seed=2)
    features, target, _ = agree(a=read(one), b=read(two))
    assert agree(b=read(two.iloc[:, ::-1]), a=read(one))[:2] == (features, target)
    assert named(agree(a=read(one[::-1]), b=read(two))[0], "city") == named(features, "city")
    assert Features.model_validate_json(features.model_dump_json()) == features


def test_a_profile_holds_nothing_about_fewer_than_ten_rows():
    rows = site(
        300,
        ward=["common"] * 291 + ["secret ward"] * 9,
        rare=[123456.0] * 9 + [np.nan] * 291,
        remark=["secret stock phrase"] * 20 + [f"secret {i}" for i in range(280)],
        patient_id=[f"secret-{i}" for i in range(30)],
        RowNumber=np.arange(300),
    )
    profile = rows.feature_profile(everything(rows))
    sent = profile.model_dump_json()
    assert "common" in sent
    assert "secret" not in sent
    assert "123456" not in sent
    assert FeatureProfile.model_validate_json(sent) == profile
    features, notes = agree_features({"a": profile})
    assert [column.name for column in features.columns] == ["ward", "x"]
    assert [note.split("'")[1] for note in notes] == ["patient_id", "rare", "remark", "RowNumber"]


def test_a_category_that_one_site_names_is_encoded_where_it_is_rare():
    small = site(c=["Red"] * 38 + ["BLUE ", "green"])
    features, *_ = agree(a=site(c=["blue", "red"]), b=small)
    assert named(features, "c").categories == ("blue", "red")
    assert small.inputs(features, float)[-3:, :2].tolist() == [[0, 1], [1, 0], [0, 0]]


def test_only_the_most_frequent_categories_are_kept():
    def words(letter, count):
        return site(150 * count, c=[f"{letter}{i}" for i in range(150)])

    features, _, notes = agree(a=words("a", 10), b=words("b", 11))
    kept = named(features, "c").categories
    assert (len(kept), sum(word[0] == "b" for word in kept)) == (MAX_CATEGORIES, 150)
    assert "most frequent" in notes[0]


@pytest.mark.parametrize("gap", [np.nan, "?", "unknown"])
@pytest.mark.parametrize("values", [[1.0, 3.0], ["a", "b"]])
def test_a_column_with_no_values_at_one_site_takes_the_others_kind(gap, values):
    full, empty = site(c=values), site(c=[gap])
    features, _, notes = agree(a=full, b=empty)
    assert named(features, "c").kind == full.columns["c"].kind
    assert np.isfinite(empty.inputs(features, np.float32)).all()
    assert notes == ["Column 'c' has no values at site 'b'."]


def test_missing_numbers_become_the_mean_and_are_flagged_when_there_are_ten():
    few, many = site(c=[1, 3] * 19 + [np.nan] * 2), site(c=[1, 3, np.nan, np.nan])
    assert few.inputs(agree(a=few)[0], float)[-3:, 0].tolist() == [1, 0, 0]
    assert agree(a=few)[0].shape == (2,)
    assert many.inputs(agree(a=many)[0], float)[:3, :2].tolist() == [[-1, 0], [1, 0], [0, 1]]


def test_constant_columns_and_wild_values_give_bounded_inputs():
    features, *_ = agree(a=site(c=[0.1]), b=site(70, c=[0.1]))
    rows = site(c=[5.0], x=[1e90])
    assert rows.inputs(features, np.float32)[0].tolist() == [0, 0]
    of_first_release = tuple(c.model_copy(update={"reach": None}) for c in features.columns)
    assert rows.inputs(Features(columns=of_first_release), np.float32)[0].tolist() == [0, 100]


def test_the_total_and_each_sites_names_are_all_that_agreement_needs():
    tables = {name: read(patients(seed=seed)) for seed, name in enumerate("abc")}
    profiles = {name: rows.feature_profile(everything(rows)) for name, rows in tables.items()}
    total = sums.added(map(sums.of_features, profiles.values()))
    assert {type(value) for value in total.values()} == {int}
    names = {
        site: FeatureProfile(
            columns=[
                {"name": c.name, "kind": c.kind, "categories": dict.fromkeys(c.categories, 0)}
                for c in profile.columns
            ]
        )
        for site, profile in profiles.items()
    }
    assert agreement.features_of(names, total)[0] == agree_features(profiles)[0]


def test_many_categories_stay_codes_until_a_batch_needs_them():
    words = [f"w{n}" for n in range(200)]
    rows = site(6000, c=[*words, None, "w1"], d=words[::-1], e=[1, 3, np.nan])
    features = agree(a=rows)[0]
    inputs, batch = rows.inputs(features, np.float32), np.array([5999, 200, 2, 0])
    assert isinstance(inputs, CompactInputs)
    assert inputs.codes.nbytes + inputs.numbers.nbytes == 6000 * (2 + 3 * 4)
    small = rows.take(batch).inputs(features, np.float32)
    np.testing.assert_array_equal(inputs.expanded(batch), small)
    np.testing.assert_array_equal(inputs.sparse(batch).toarray(), small)
    assert small[:, :401].sum(axis=1).tolist() == [2] * 4
    assert small[1, 200] == small[3, 0] == 1  # no category, and the first


def test_a_column_that_a_site_lacks_is_left_out_with_a_note():
    features, _, notes = agree(a=site(c=[1, 2]), b=site())
    assert [column.name for column in features.columns] == ["x"]
    assert notes[0].startswith("Column 'c' is left out: it is at site 'a' but not at site 'b'")


def test_a_column_that_a_site_fills_otherwise_is_an_error_naming_both():
    with pytest.raises(InputError, match="'c' holds numbers at site 'a'; words at site 'b'"):
        agree(a=site(c=[1, 2]), b=site(c=["m", "f"]))


@pytest.mark.parametrize("cells", [[1.6, 1.8], [620, 640]])
def test_a_scale_far_from_the_other_sites_is_noted(cells):
    *_, notes = agree(a=site(c=[160, 180]), b=site(c=[150, 190]), c=site(c=cells))
    assert [note.split(":")[0] for note in notes] == ["Column 'c' is on another scale at site 'c'"]


def test_categories_in_other_words_are_noted():
    *_, notes = agree(a=site(c=["m", "f"]), b=site(c=["male", "female"]))
    assert "same words" in notes[0]


@pytest.mark.parametrize(
    ("one", "two", "classes"),
    [
        (["Yes", "No"], [" yes", "NO"], ("NO", "Yes")),
        ([10, 2], ["2.0", "10.0"], ("2", "10")),
        (["ant", "bee"], ["ant", "cat"], ("ant", "bee", "cat")),
        (["ant"], ["bee"], ("ant", "bee")),
        ([0, 1], [2, 3], ("0", "1", "2", "3")),
    ],
)
def test_sites_share_one_list_of_classes(one, two, classes):
    assert agree(a=site(sick=one), b=site(sick=two))[1].classes == classes


@pytest.mark.parametrize(
    ("one", "two"),
    [
        (["yes", "no"], [1, 0]),
        (["yes", "no"], [True]),
        (["good", "bad"], ["gut", "schlecht"]),
        (["ant", "bee", "cat"], [0, 1]),
        ([0, 1], [-1, 1]),
    ],
)
def test_other_names_for_the_same_classes_are_an_error(one, two):
    with pytest.raises(InputError, match=r"other classes .* site 'a'.* site 'b'"):
        agree(a=site(sick=one), b=site(sick=two))


def test_one_class_is_an_error():
    with pytest.raises(InputError, match="needs 2 to"):
        agree(a=site(sick=["no"]))


@pytest.mark.parametrize("values", [np.arange(40) * 3, np.arange(30) / 7])
def test_measurements_are_not_sent_as_class_names(values):
    rows = site(sick=values)
    with pytest.raises(InputError, match="task: regression"):
        rows.target_profile(everything(rows))


def test_a_regression_label_is_standardised_and_a_gap_is_unlabelled():
    rows = read(pd.DataFrame({"sick": [10, 30, None] * 10}), task="regression")
    features, target, _ = agree("regression", a=rows)
    np.testing.assert_array_equal(rows.targets(target)[:3], [-1, 1, np.nan])
    assert (features.shape, rows.has_features, target.outputs) == ((0,), False, 1)
    assert rows.inputs(features, np.float32).shape == (30, 0)


def test_a_class_that_is_only_held_out_is_still_named():
    rows = site(sick=["no"] * 39 + ["yes"])
    assert rows.target_profile(np.arange(40) < 30).counts == {"no": 30, "yes": 0}


def test_an_unknown_class_is_an_error_that_keeps_its_name_private():
    with pytest.raises(InputError, match="does not know") as caught:
        site(sick=["no", "perhaps"]).targets(agree(a=site())[1])
    assert "perhaps" not in caught.value.public


def test_an_earlier_model_needs_its_columns_and_classes():
    features, target, _ = agree(a=site(c=[1, 2]))

    def start(rows):
        agreement.require_classes(target, {"b": rows.target_profile(everything(rows))})
        return agreement.earlier_features(features, {"b": rows.feature_profile(everything(rows))})

    assert start(site(c=[1] * 5 + [np.nan] * 35, extra=[1], sick=["YES"])) == [
        "Column 'extra' is left out: the model in start_from does not use it."
    ]
    assert "on another scale at site 'b'" in start(site(c=[100, 200]))[0]
    for rows, cause in [
        (site(), "lacks the column 'c'"),
        (site(c=["m"]), "has no numbers in 'c'"),
        (site(c=[1], sick=["new"]), "has the new class 'new'"),
    ]:
        with pytest.raises(InputError, match=f"site 'b' {cause}"):
            start(rows)


@pytest.mark.parametrize(
    ("classes", "numbered"),
    [
        ({"well": ["0"], "ill": ["1", "2.0"]}, [0, 1, 1]),
        ({"2": [], "1": [], "0": []}, [2, 1, 0]),
        ({"0": ["1"], "1": ["0", "2"]}, [1, 0, 1]),
    ],
)
def test_declared_classes_recode_labels_and_keep_their_order(classes, numbered):
    rows = site(sick=[0, 1, 2, None]).recoded(classes)
    profiles = {"a": rows.target_profile(everything(rows))}
    target, _ = agreement.agree_target(profiles, "classification", "sick", list(classes))
    assert target.classes == tuple(classes)
    np.testing.assert_array_equal(rows.targets(target)[:4], [*numbered, np.nan])


@pytest.mark.parametrize(
    ("classes", "cause"),
    [
        ({"no": [], "maybe": []}, "a label that classes does not list. It is 'yes'"),
        ({"a": ["no", "yes"], "b": ["yes "]}, "'yes ' to two classes"),
        ({"1": ["no"], "1.0": ["yes"]}, "differ only in spacing or in form"),
        ({"no": [], "Yes": [], "YES": []}, "a label that classes does not list. It is 'yes'"),
    ],
)
def test_declared_classes_must_give_each_label_one_class(classes, cause):
    with pytest.raises(InputError, match=cause):
        site().recoded(classes)


@pytest.mark.parametrize(
    "labels", [["yes", "Yes", "YES", "no"], ["ill"] * 18 + ["Ill", "ILL"] + ["well"] * 20]
)
def test_stray_spellings_are_one_class(labels):
    assert len(agree(a=site(200, sick=labels))[1].classes) == 2


def test_a_class_is_counted_apart_from_its_twin_in_another_case():
    classes = dict.fromkeys(["hid", "hId", "hod"], ())
    sites = {"a": site(sick=["hid", "hod"]), "b": site(sick=["hId"] * 2 + ["hid"] * 38)}
    profiles = {n: r.recoded(classes).target_profile(everything(r)) for n, r in sites.items()}
    target, _ = agreement.agree_target(profiles, "classification", "sick", list(classes))
    assert agreement.without_rare_classes(target, profiles, None)[0].left_out == ("hId",)
