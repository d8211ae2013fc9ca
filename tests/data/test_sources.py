"""Folders, buckets, arrays and loaders."""

import random

import numpy as np
import pytest

from fedloom.data import sources
from fedloom.errors import InputError
from tests.support.commands import python
from tests.support.tables import agree, patients, read, request

TABLE = patients()
X = np.arange(240, dtype=np.uint8).reshape(40, 2, 3)
Y = np.arange(40) % 3


def assert_same_rows(rows, table):
    clean = read(table, id="patient")
    features, target, _ = agree(a=clean)
    rows = rows.take(rows.id_order())
    np.testing.assert_array_equal(rows.inputs(features, float), clean.inputs(features, float))
    np.testing.assert_array_equal(rows.targets(target), clean.targets(target))


def test_a_folder_reads_as_its_parts_and_the_list_can_be_fixed(saved, tmp_path):
    saved(TABLE[:3].to_csv(index=False), "part-0.csv")
    saved(TABLE[3:4].iloc[:, ::-1].to_csv(index=False), "part-1.csv")  # its `change` is empty
    saved(TABLE[4:].to_parquet(), "part-2.parquet")
    for name in ("part-3.csv", "_SUCCESS"):
        saved("", name)
    for name in (".part-0.csv.crc", "README.txt", "_temporary/part-9.csv"):
        saved("no table", name)
    rows = read(str(tmp_path), id="patient")
    assert rows.parts == ("part-0.csv", "part-1.csv", "part-2.parquet", "part-3.csv")
    assert_same_rows(rows, TABLE)
    before = sources.fingerprint(str(tmp_path), request())
    saved(TABLE.drop(columns="age").to_csv(index=False), "part-4.csv")
    assert read(str(tmp_path), id="patient", parts=rows.parts).digest == rows.digest
    assert sources.fingerprint(str(tmp_path), request()) != before
    with pytest.raises(InputError, match=r"part-4\.csv: .* differ in column 'age'"):
        read(str(tmp_path))
    with pytest.raises(InputError, match=r"gone\.csv: no such file"):
        read(str(tmp_path), parts=("gone.csv",))


def test_columns_in_folder_names_are_columns(tmp_path):
    TABLE.to_parquet(tmp_path, partition_cols=["city", "sick"])
    assert_same_rows(read(str(tmp_path), id="patient"), TABLE)


@pytest.mark.integration
def test_a_bucket_holds_a_file_or_parts(s3, monkeypatch):
    for name, value in s3.env.items():
        monkeypatch.setenv(f"DATA_{name}", value)
    folder = s3.folder()
    parts = {"de/a b.csv": TABLE[:50], "de/b.csv": TABLE[50:], "de-old/a.csv": TABLE[:9]}
    for name, part in parts.items():
        s3.put(f"{folder}/{name}", part.to_csv())
    for address in (f"{folder}/de", f"{folder}/de/"):
        assert_same_rows(read(address, id="patient"), TABLE)
    assert len(read(f"{folder}/de/a b.csv")) == len(read(f"{folder}/de", parts=("a b.csv",))) == 50
    with pytest.raises(InputError, match="no such file"):
        read(f"{folder}/fr")
    monkeypatch.setenv("DATA_AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(InputError, match="cannot read it"):
        read(f"{folder}/de")


def test_the_digest_follows_the_content_alone(saved):
    digest = read(TABLE, id="patient").digest
    assert read(saved(TABLE.iloc[:, ::-1].to_csv(sep=";")), id="patient").digest == digest
    for name, value in {"age": 1, "city": "Bern", "sick": "unsure", "patient": "x"}.items():
        changed = TABLE.copy()
        changed.loc[50, name] = value
        assert read(changed, id="patient").digest != digest


@pytest.fixture
def npz(tmp_path):
    def save(**arrays):
        np.savez(tmp_path / "rows.npz", **arrays)
        return str((tmp_path / "rows.npz").replace(tmp_path / "artifact"))

    return save


@pytest.mark.parametrize(("stored", "given"), [("u1", "f4"), ("f8", "f4"), ("i4", "i8")])
def test_arrays_reach_the_model_unscaled(npz, stored, given):
    rows = read(npz(x=np.asfortranarray(X.astype(stored)), y=Y), None)
    features, target, _ = agree(a=rows)
    inputs = rows.inputs(features, np.float32)
    assert (features.shape, target.outputs, inputs.dtype) == ((2, 3), 3, np.dtype(given))
    assert inputs.flags.c_contiguous and inputs.flags.writeable
    np.testing.assert_array_equal(inputs, X)
    np.testing.assert_array_equal(rows.targets(target), Y)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": X}, "no array 'y'"),
        ({"x": X, "y": Y[1:]}, "one entry per row"),
        ({"x": X, "y": np.eye(3)[Y]}, "one-hot"),
        ({"x": np.where(X == 13, np.nan, X), "y": Y}, r"x\[2\] holds NaN"),
        ({"x": X.astype(object), "y": Y}, "not Python objects"),
        ({"x": X[:0], "y": Y[:0]}, "0 rows"),
    ],
)
def test_bad_arrays_are_refused(npz, arrays, cause):
    with pytest.raises(InputError, match=cause):
        read(npz(**arrays), None)


def test_sites_with_other_shapes_are_named(npz):
    with pytest.raises(InputError, match=r"\(2, 3\) at site 'a'; .*\(3,\) at site 'b'"):
        agree(a=read(npz(x=X, y=Y)), b=read(npz(x=X[:, 0], y=Y)))


def test_arrays_need_no_table_library_and_digests_are_the_same_in_any_process(npz, saved):
    paths = npz(x=X, y=Y, id=np.arange(40)), saved(TABLE.to_csv())
    script = (
        "import sys; from fedloom.data import holdout, rows, sources\n"
        "from fedloom.data.schema import agreement\n"
        "for path in sys.argv[1:]:\n"
        "    print(sources.read(path, rows.Request('A', 'sick')).digest)\n"
        "    print('pyarrow' in sys.modules)\n"
        "    if path == sys.argv[1]: print('pandas' in sys.modules)"
    )
    printed = python(script, *paths).split()
    assert printed == [read(paths[0]).digest, "False", "False", read(paths[1]).digest, "True"]


class Images:
    def __init__(self, count=40, flips=0.0, shift=0, **attributes):
        self.count, self.flips, self.shift, self.reads = count, flips, shift, 0
        vars(self).update(attributes)

    def __len__(self):
        return self.count

    def __getitem__(self, row):
        self.reads += 1
        image = X[row % 40] + self.shift
        return image[::-1] if random.random() < self.flips else image, row % 3


def test_a_loader_gives_its_dataset_and_its_labels_in_one_pass():
    dataset = Images(ids=range(100, 140))
    rows = read(lambda: dataset, None)
    features, target, _ = agree(a=rows)
    assert (dataset.reads, features.shape, rows.ids.tolist()[0]) == (40, None, "100")
    assert rows.inputs(features, np.float32) is dataset
    np.testing.assert_array_equal(rows.targets(target), Y)
    np.testing.assert_array_equal(rows.take(np.array([5])).inputs(features, float)[0][0], X[5])


def test_listed_targets_save_the_pass_unless_the_items_disagree():
    listed = Images(3000, targets=[0, 1, 2] * 1000)
    assert agree(a=read(lambda: listed))[1].classes == ("0", "1", "2")
    assert listed.reads < 100
    assert agree(a=read(lambda: Images(targets=Y + 1)))[1].classes == ("0", "1", "2")


def test_augmentation_is_not_a_change_of_data_but_other_inputs_are():
    assert read(lambda: Images(flips=0.5)).digest == read(lambda: Images(flips=0.5)).digest
    assert read(Images).digest == read(Images).digest != read(lambda: Images(shift=1)).digest


@pytest.mark.parametrize(
    ("loader", "cause"),
    [(lambda: 7, "not a Dataset"), (lambda: [1], "pair"), (lambda: {}["secret"], "KeyError")],
)
def test_a_bad_loader_is_named(loader, cause):
    with pytest.raises(InputError, match=f"its loader: .*{cause}") as caught:
        read(loader)
    assert "secret" not in caught.value.public
