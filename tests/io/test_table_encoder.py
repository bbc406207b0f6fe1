import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline

import dualfit
from dualfit import LassoCV, TableEncoder
from dualfit.io import table_encoder

FRAME = pd.DataFrame(
    {
        "size": [1.0, np.nan, 3.0, 8.0],
        "when": pd.to_datetime(["1970-01-02", "1970-01-03", "1970-01-04", "1969-12-31"]),
        "kind": ["None", "b", None, "b"],
    }
)
RAW = [[1, 0, 1, 1, 0, 0], [3, 1, 2, 0, 1, 0], [3, 0, 3, 0, 0, 1], [8, 0, -1, 0, 1, 0]]


def test_the_encoding_and_its_description():
    encoder = TableEncoder().fit(FRAME)
    names = ["size", "size is missing", "when", "kind=None", "kind=b", "kind is missing"]
    kinds = ["number", "missing", "date", "category", "category", "missing"]
    assert (list(encoder.get_feature_names_out()), list(encoder.output_kinds_)) == (names, kinds)
    encoded = encoder.transform(FRAME)
    assert_allclose(encoded * encoder.scale_ + encoder.offset_, RAW)
    assert_allclose(encoded[:, [0, 2]].mean(axis=0), 0, atol=1e-15)
    assert_allclose(encoded[:, [0, 2]].std(axis=0), 1)
    assert_array_equal(TableEncoder(scale=False).fit_transform(FRAME), RAW)


def test_new_rows_are_matched_by_name_and_may_surprise():
    new = pd.DataFrame(
        {"extra": 0, "kind": ["NONE", "c"], "when": ["1970-01-11", None], "size": [None, None]}
    )
    encoder = TableEncoder(scale=False).fit(FRAME)
    assert_array_equal(encoder.transform(new), [[3, 1, 10, 1, 0, 0], [3, 1, 1.5, 0, 0, 0]])
    assert encoder.unseen(new) == {"kind": ["c"]}


def test_the_reference_is_the_commonest_category():
    encoded = TableEncoder(scale=False, drop_reference=True).fit_transform(FRAME)
    assert_array_equal(encoded, np.delete(RAW, 4, axis=1))


def test_constant_and_extreme_columns_stay_finite():
    encoded = TableEncoder().fit_transform(np.array([[0.1, 1e300, 0], [0.1, -1e300, 2e-300]] * 3))
    assert_allclose(encoded, [[0, 1, -1], [0, -1, 1]] * 3)


def test_a_huge_matrix_of_indicators_is_sparse(monkeypatch):
    frame = FRAME.sample(100, replace=True, random_state=0).assign(shop=list(map(str, range(100))))
    expected = TableEncoder().fit_transform(frame)
    monkeypatch.setattr(table_encoder, "_DENSE_CELLS", 1000)
    found = TableEncoder().fit_transform(frame)
    assert sparse.issparse(found)
    assert_array_equal(found.toarray(), expected)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME[["when"]], "lacks the columns 'size', 'kind'"),
        (FRAME.assign(size="big"), "'size' must hold numbers"),
        (FRAME.assign(when=45000), "'when' must hold dates"),
        (FRAME.assign(size=np.inf), "'size' is infinite in row 0"),
        (FRAME[["size", "when", "kind", "size"]], "more than one column named 'size'"),
    ],
)
def test_bad_rows_are_named(frame, message):
    with pytest.raises(ValueError, match=message):
        TableEncoder().fit(FRAME).transform(frame)


def test_too_many_categories_are_refused():
    with pytest.raises(ValueError, match="'a' has 10,001 categories"):
        TableEncoder().fit(pd.DataFrame({"a": list(map(str, range(10_001)))}))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_other_libraries_frames_keep_their_names_and_types(convert):
    frame = FRAME.assign(
        flag=[True, None, False, True],
        shop=pd.Categorical(["a", None, "b", "a"]),
        count=pd.array([1, None, 3, 4]),
        took=pd.to_timedelta([1, 2, None, 30], "h"),
    )
    expected, encoder = TableEncoder().fit(frame), TableEncoder().fit(convert(frame))
    assert_array_equal(encoder.get_feature_names_out(), expected.get_feature_names_out())
    assert_array_equal(encoder.transform(convert(frame.iloc[:, ::-1])), expected.transform(frame))
    with pytest.raises(ValueError, match="lacks the columns 'size'"):
        encoder.transform(convert(frame.rename(columns={"size": "area"})))


def test_a_search_takes_a_polars_frame():
    X = pl.DataFrame({"a": np.arange(30.0), "shop": list("abc") * 10})
    model = LassoCV(cv=3, preprocessor=TableEncoder()).fit(X, 2 * np.arange(30.0))
    assert_allclose(model.predict(X.select("shop", "a")), 2 * np.arange(30.0), atol=0.1)


def test_columns_go_by_position_where_one_side_has_no_names():
    frame = pl.DataFrame({"b": [1.0, 2.0], "a": [3.0, 5.0]})
    rows, encoder = frame.to_numpy(), TableEncoder(scale=False)
    assert_array_equal(encoder.fit(rows).transform(frame), rows)
    with pytest.warns(UserWarning, match="by position"):
        assert_array_equal(encoder.fit(frame).transform(rows), rows)


@pytest.mark.parametrize("seen", [[True, False], ["TRUE", "FALSE"], ["yes", "no"], [1, 0]])
@pytest.mark.parametrize("new", [[True, False], ["true", "false"], ["Yes", "No"], [1.0, 0.0]])
def test_booleans_match_across_spellings(seen, new):
    seen, new = pd.DataFrame({"flag": seen}), pd.DataFrame({"flag": new})
    encoder = TableEncoder().fit(seen)
    assert_array_equal(encoder.transform(new), encoder.transform(seen))


def test_a_word_among_other_categories_is_no_boolean():
    encoder = TableEncoder().fit(pd.DataFrame({"a": ["yes", "no", "maybe"]}))
    assert encoder.unseen(pd.DataFrame({"a": ["1", "YES"]})) == {"a": ["1"]}


def test_durations_count_in_seconds():
    frame = pd.DataFrame({"took": pd.to_timedelta([1, 30], "h")})
    assert_array_equal(TableEncoder(scale=False).fit_transform(frame), [[3600], [108_000]])


@pytest.mark.parametrize("reference", [False, True])
def test_drop_redundant_leaves_out_what_earlier_outputs_determine(reference, tmp_path):
    frame = pd.DataFrame(
        {
            "up": [1.0, 4, 2, 8, 5, 7, 3, 3, 9],
            "down": [3.0, 1, 1, 2, 9, 4, 6, 2, 5],
            "garage": ["a", None, "b", "b", None, "a", "b", "b", "c"],
            "doors": [1, None, 2, 1, None, 3, 2, 7, 2],
            "same": 5.0,
        }
    ).eval("total = up + down")
    whole = TableEncoder(drop_reference=reference).set_output(transform="pandas").fit(frame)
    encoder = TableEncoder(drop_reference=reference, drop_redundant=True).fit(frame)
    dropped = ["garage is missing"] * (not reference) + ["doors is missing", "same", "total"]
    assert encoder.redundant_.tolist() == dropped
    new = frame.assign(garage=[*frame.garage[1:], "unseen"], total=0.0)
    expected = whole.transform(new).drop(columns=dropped)
    assert encoder.get_feature_names_out().tolist() == list(expected)
    assert np.array_equal(encoder.transform(new), expected)
    model = make_pipeline(encoder, dualfit.Ridge()).fit(frame, np.arange(9))
    dualfit.save(model, tmp_path / "model")
    assert np.array_equal(dualfit.load(tmp_path / "model").predict(new), model.predict(new))
    with pytest.raises(ValueError, match="each column is constant"):
        encoder.fit(frame[["same"]])
