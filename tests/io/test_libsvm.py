import bz2
import gzip
import lzma

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from dualfit.io.libsvm import read_libsvm

CLEAN = "1 1:0.5 3:-2\n-1\n2.5 2:1000\n"
COMPRESSORS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.txt"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def assert_clean(path):
    X, y = read_libsvm(path)
    assert (X.format, X.dtype, X.has_canonical_format) == ("csr", np.float64, True)
    assert_array_equal(X.toarray(), [[0.5, 0, -2], [0, 0, 0], [0, 1000, 0]])
    assert_array_equal(y, [1, -1, 2.5])


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param(CLEAN.rstrip(), id="no final newline"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(CLEAN.replace("\n", "\r"), id="CR"),
        pytest.param("\ufeff" + CLEAN, id="byte-order mark"),
        pytest.param(CLEAN.replace(" ", "\t"), id="tabs"),
        pytest.param(CLEAN.replace("\n", " \n\n  "), id="blank lines and spaces"),
        pytest.param("# title\n" + CLEAN.replace("\n", "# 9:9\n"), id="comments"),
        pytest.param(b"# caf\xe9\n" + CLEAN.encode(), id="Latin-1 in a comment"),
        pytest.param("+1 3:-2. 1:.5\n-1.0\n25e-1 02:+1E3\n", id="other order and spellings"),
    ],
)
def test_reads_files_as_people_save_them(write, content):
    assert_clean(write(content))


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_reads_compressed_files(write, suffix):
    assert_clean(write(COMPRESSORS[suffix](CLEAN.encode()), f"data{suffix}"))


def test_a_file_of_many_blocks_is_read_exactly(write):
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(3000, 40)) * (rng.random((3000, 40)) < 0.3)
    labels = rng.normal(size=3000)
    lines = [
        f"{label} " + " ".join(f"{j + 1}:{value}" for j, value in enumerate(row) if value)
        for label, row in zip(labels, dense, strict=True)
    ]
    X, y = read_libsvm(write("#\n" * 100_000 + "\n".join(lines)))
    assert_array_equal(X.toarray(), dense)
    assert_array_equal(y, labels)


def test_an_explicit_zero_sets_the_width_but_is_not_stored(write):
    X, _ = read_libsvm(write("1 1:1 7:0\n"))
    assert (X.shape, X.nnz) == ((1, 7), 1)


def test_a_file_of_labels_alone_has_no_columns(write):
    assert read_libsvm(write("1\n2\n"))[0].shape == (2, 0)


def test_n_features_pads_and_limits(write):
    assert read_libsvm(write(CLEAN), n_features=5)[0].shape == (3, 5)
    with pytest.raises(ValueError, match=r"line 1: found '3:-2'.* 2 columns"):
        read_libsvm(write(CLEAN), n_features=2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cat 1:1", "numeric label.*'cat'"),
        ("1:1 2:1", "numeric label.*'1:1'"),
        ("1,0.5,2", "numeric label.*'1,0.5,2'"),
        ("nan 1:1", "labels must be finite"),
        ("1 1:1 2", "index:value, found '2'"),
        ("1 1:1 2:", "index:value, found '2:'"),
        ("1 :2", "index:value, found ':2'"),
        ("1 1:2:3", "index:value, found '1:2:3'"),
        ("1 1:0,5", "index:value, found '1:0,5'"),
        ("1 qid:3 1:1", "index:value, found 'qid:3'"),
        ("1 1:nan", "'1:nan'.*finite"),
        ("1 1:1e999", "'1:1e999'.*finite"),
        ("1 1.5:1", "whole numbers"),
        ("1 nan:1", "whole numbers"),
        ("1 0:4 1:1", "start at 1.*precomputed"),
        ("1 -3:1", "start at 1"),
        ("1 1000000000000:1", "limit of 100,000,000 columns"),
        ("1 5:1 2:1 5:0", "index 5 appears twice"),
    ],
)
def test_a_bad_line_is_named(write, line, cause):
    with pytest.raises(ValueError, match=rf"data\.txt, line 6: .*{cause}"):
        read_libsvm(write(f"# title\n\n{CLEAN}{line}\n{CLEAN}"))


def test_the_first_bad_line_is_named_deep_in_a_file(write):
    with pytest.raises(ValueError, match="line 60001: found '1:inf'"):
        read_libsvm(write(CLEAN * 20_000 + "1 1:inf\n" + "oops\n" + CLEAN))


@pytest.mark.parametrize("content", ["", "\n\n", "# only a comment\n"])
def test_an_empty_file_is_refused(write, content):
    with pytest.raises(ValueError, match=r"data\.txt holds no rows"):
        read_libsvm(write(content))


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_cut_off_or_misnamed_archive_is_refused(write, suffix):
    for content in (COMPRESSORS[suffix](CLEAN.encode())[:-9], CLEAN.encode()):
        with pytest.raises(ValueError, match=rf"data\{suffix} is cut off or damaged"):
            read_libsvm(write(content, f"data{suffix}"))


@pytest.mark.slow
def test_agrees_with_scikit_learn_on_a9a(data_dir):
    from sklearn.datasets import load_svmlight_file

    path = data_dir / "libsvm" / "a9a.t.xz"
    with lzma.open(path) as file:
        expected_X, expected_y = load_svmlight_file(file)
    X, y = read_libsvm(path)
    assert X.shape == (16281, 123)
    assert (sparse.csr_matrix(expected_X) != X).nnz == 0
    assert_array_equal(y, expected_y)
