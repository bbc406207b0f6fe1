import io
import json
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from dualfit import SVC, Status, load, save, verify

X = np.random.default_rng(0).normal(size=(45, 3))
y = np.digitize(X[:, 0] + X[:, 1] ** 2, [0.3, 1.3])
NAMES = np.array(["low", "middle", "high"])[y]


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "svc.model"
    save(SVC().fit(sparse.csr_matrix(X), y), path)
    return path


def read_members(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def replace_member(path, name, content):
    members = read_members(path) | {name: content}
    with ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def read_manifest(path):
    return json.loads(read_members(path)["model.json"])


def as_npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("params", "rows", "labels"),
    [
        pytest.param({}, X, y > 0, id="two classes"),
        pytest.param({"kernel": "linear"}, sparse.csr_array(X), NAMES, id="sparse"),
        pytest.param({"class_weight": {0: 2, 2: 0.5}, "C": np.float32(2)}, X, y, id="weights"),
        pytest.param({"kernel": "precomputed"}, X @ X.T, y, id="precomputed"),
        pytest.param({}, pd.DataFrame(X, columns=["a", "b", "c"]), pd.Series(NAMES), id="frame"),
    ],
)
def test_a_loaded_model_is_the_saved_one(tmp_path, params, rows, labels):
    model = SVC(**params).fit(rows, labels)
    save(model, tmp_path / "m")
    loaded = load(str(tmp_path / "m"))
    assert vars(loaded).keys() == vars(model).keys()
    assert loaded.get_params() == model.get_params()
    assert loaded.certificate_ == model.certificate_
    assert_array_equal(loaded.predict(rows), model.predict(rows), strict=True)
    assert_array_equal(loaded.decision_function(rows), model.decision_function(rows))
    assert verify(loaded, rows, labels).status is Status.OPTIMAL


def test_the_same_model_gives_the_same_bytes(path, tmp_path):
    save(load(path), tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: SVC(kernel=lambda A, B: A @ B.T), r"SVC\.kernel: it is a callable"),
        (lambda: make_pipeline(FunctionTransformer(abs), SVC()), "only the steps TableEncoder"),
        (lambda: make_pipeline(svm.SVC()), "dualfit's own estimators"),
        (svm.SVC, "dualfit's own estimators"),
    ],
)
def test_what_cannot_be_saved_is_refused_and_the_old_file_kept(path, build, message):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        save(build().fit(X, y), path)
    assert path.read_bytes() == before


def test_an_unfitted_model_is_refused(tmp_path):
    with pytest.raises(NotFittedError):
        save(SVC(), tmp_path / "m")


def test_a_cut_off_file_is_refused(path):
    content = path.read_bytes()
    for length in (0, 10, len(content) // 2, len(content) - 1):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"svc\.model is damaged or is not a dualfit model"):
            load(path)


def test_a_flipped_byte_is_refused_or_changes_nothing(path, tmp_path):
    content = path.read_bytes()
    refused = 0
    for position in range(0, len(content), 13):
        damaged = bytearray(content)
        damaged[position] ^= 0xFF
        path.write_bytes(damaged)
        try:
            model = load(path)
        except ValueError:
            refused += 1
        else:
            save(model, tmp_path / "again")
            assert (tmp_path / "again").read_bytes() == content
    assert refused


def test_another_programs_zip_is_refused(tmp_path):
    np.savez(tmp_path / "other.npz", X=X)
    with pytest.raises(ValueError, match=r"not a dualfit model: 'model\.json' is missing"):
        load(tmp_path / "other.npz")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.update(format_version=2), "format version 2.*upgrade dualfit"),
        (lambda m: m.update(format="other"), "its format is 'other'"),
        (lambda m: m.update(model=3), "holds no estimator"),
        (lambda m: m["model"].update(name="os.system"), "unknown model 'os.system'"),
        (lambda m: m["model"]["params"].update(colour=1), "colour"),
        (lambda m: m["model"]["params"].update(C={"type": "code"}), "type 'code'"),
        (lambda m: m["model"]["attributes"].update(predict=1), "'predict' is not"),
        (lambda m: m["model"]["attributes"].update(__class__=1), "'__class__' is not"),
        (lambda m: m["model"]["attributes"].pop("certificate_"), "no certificate"),
    ],
)
def test_a_manifest_outside_the_format_is_refused(path, edit, message):
    manifest = read_manifest(path)
    edit(manifest)
    replace_member(path, "model.json", json.dumps(manifest))
    with pytest.raises(ValueError, match=message):
        load(path)


def test_a_pickled_array_is_refused(path):
    replace_member(path, "arrays/0.npy", as_npy(np.array([{}])))
    with pytest.raises(ValueError, match="Object arrays cannot be loaded"):
        load(path)


def test_sparse_indices_out_of_range_are_refused(path):
    indices = load(path).support_vectors_.indices
    node = read_manifest(path)["model"]["attributes"]["support_vectors_"]["indices"]
    replace_member(path, node["member"], as_npy(indices + 1000))
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_a_file_that_unpacks_past_the_limit_is_refused(path):
    size = sum(map(len, read_members(path).values()))
    assert isinstance(load(path, max_bytes=size), SVC)
    with pytest.raises(ValueError, match=f"unpacks to {size:,} bytes, above the limit"):
        load(path, max_bytes=size - 1)
