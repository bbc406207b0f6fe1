"""Generalised linear models from the command line: weights, offsets, ratios and groups."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pages import Page, as_number
from sklearn import metrics

import dualfit

pytestmark = pytest.mark.slow

POISSON = "--target claims --exposure years --weight w --use age --use region --use sold"


@pytest.fixture
def frame(run):
    """As t.csv. `region` matters, and `noise` does not."""
    random, rows = np.random.default_rng(0), 300
    frame = pd.DataFrame(
        {
            "age": random.uniform(20, 70, rows).round(1),
            "region": random.choice(["east", "north", "west"], rows, p=[0.2, 0.5, 0.3]),
            "noise": random.choice(list("abcd"), rows),
            "day": random.integers(0, 900, rows),
            "years": random.uniform(0.2, 3, rows).round(2),
            "w": random.integers(1, 4, rows),
        }
    )
    rate = np.exp(0.03 * frame.age + 0.8 * (frame.region == "west") - 1)
    frame["claims"] = random.poisson(rate * frame.years)
    frame["sold"] = np.datetime64("1970-01-01") + frame.day.to_numpy()
    frame.to_csv("t.csv", index=False)
    return frame


def terms_of(result):
    assert result.code == 0, result.out + result.err
    return pd.DataFrame(result.json["coefficients"]).set_index("term")


def predicted(result):
    assert result.code == 0, result.err
    return pd.read_csv(io.StringIO(result.out)).prediction


def test_the_heart_disease_table(run, data_dir):
    """Hastie, Tibshirani and Friedman, Table 4.2, to the digits of R's glm."""
    published = {
        "intercept": (-4.129600, 0.9642),
        "sbp": (0.005761, 0.0056),
        "tobacco": (0.079526, 0.0262),
        "ldl": (0.184779, 0.0574),
        "famhist=Present": (0.939185, 0.2249),
        "obesity": (-0.034543, 0.0291),
        "alcohol": (0.000607, 0.0045),
        "age": (0.042541, 0.0102),
    }
    line = "train --target chd --model logistic-regression -p C=inf -o m --json --folds 0"
    result = run(f"{line} --ignore adiposity --ignore typea", data_dir / "tables" / "sa_heart.csv")
    terms, (coefs, errors) = terms_of(result), np.transpose(list(published.values()))
    assert list(terms.index) == list(published)
    assert_allclose(terms.coef, coefs, rtol=0, atol=5.1e-7)
    assert_allclose(terms.std_err, errors, rtol=0, atol=5.1e-5)
    assert result.json["inference"]["deviance"] == pytest.approx(483.174, abs=5e-4)
    assert re.search(r"famhist=Present +2.558 +1.646 to 3.975", run("inspect m").out)


def test_the_car_claims_table(run, data_dir):
    path = data_dir / "tables" / "car_claims.csv.xz"
    line = "train --target numclaims --model poisson-regressor -p alpha=0 --exposure exposure"
    result = run(f"{line} --use agecat --reference agecat=1 -o m --json --folds 0", path)
    terms = terms_of(result)
    assert list(terms.index) == ["intercept", *(f"agecat={k}" for k in range(2, 7))]
    coefs = [-1.6045780, -0.1689956, -0.2250664, -0.2560017, -0.4723544, -0.4683249]
    assert_allclose(terms.coef, coefs, rtol=0, atol=5.1e-8)
    assert terms.std_err["intercept"] == pytest.approx(0.0436435, abs=5e-6)
    assert result.json["inference"]["deviance"] == pytest.approx(25415.33, abs=5e-3)
    assert result.json["metrics"]["deviance"] * 67_856 == pytest.approx(25415.33, abs=5e-3)
    assert run("verify m", path).code == 0


def test_a_weighted_poisson_model_with_exposure_is_that_of_statsmodels(run, frame):
    result = run(f"train t.csv {POISSON} -p alpha=0 -o m --json --report page.html --folds 0")
    formula = "claims ~ age + C(region, Treatment('north')) + day"
    options = {"exposure": frame.years, "freq_weights": frame.w, "family": sm.families.Poisson()}
    model = smf.glm(formula, frame, **options)
    judge = model.fit(model.fit().params, tol=1e-13)  # Its errors come from the step before last.
    terms = terms_of(result).loc[["intercept", "region=east", "region=west", "age", "sold"]]
    assert (result.json["model"], result.json["features"]) == ("poisson-regressor", 3)
    assert_allclose(
        terms[["coef", "std_err", "p"]].T, [judge.params, judge.bse, judge.pvalues], 1e-6
    )
    assert_allclose(terms[["ratio_lower", "ratio_upper"]], np.exp(judge.conf_int()), 1e-6)
    assert result.json["metrics"]["d2"] == pytest.approx(1 - judge.deviance / judge.null_deviance)
    assert result.json["baseline"]["deviance"] == pytest.approx(judge.null_deviance / frame.w.sum())
    assert_allclose(predicted(run("predict m t.csv")), judge.mu, 1e-7)
    assert run("predict m t.csv --json").json["metrics"] == pytest.approx(result.json["metrics"])
    assert run("inspect m --json").json == result.json

    page = Page("page.html")
    shown = [
        page.column("Rate ratios")["region=west"],
        *page.column("Rate ratios", 2)["region=west"].split(" to "),
    ]
    expected = terms.loc["region=west", ["ratio", "ratio_lower", "ratio_upper"]]
    assert_allclose([as_number(text) for text in shown], expected.astype(float), 1e-3)
    assert "compared with region=north" in page.text
    assert page.column("Coefficients", 3)["region=east"] == str((frame.region == "east").sum())


def test_several_classes_and_clustered_errors_are_those_of_statsmodels(run, frame):
    line = "train t.csv --model logistic-regression -p C=inf --use age -o m --json --folds 0"
    judge = sm.MNLogit(frame.region, sm.add_constant(frame.age)).fit(disp=False)
    terms = terms_of(run(f"{line} --target region"))
    assert list(terms.output.unique()) == ["north against east", "west against east"]
    assert_allclose(terms.coef, judge.params.to_numpy().T.ravel(), 1e-6)
    assert_allclose(terms.std_err, judge.bse.to_numpy().T.ravel(), 1e-6)

    frame.assign(many=frame.claims > 2, shift=frame.years, shop=frame.day % 20).to_csv("t.csv")
    model = sm.GLM(
        frame.claims > 2, sm.add_constant(frame.age), sm.families.Binomial(), frame.years
    )
    judge = model.fit(cov_type="cluster", cov_kwds={"groups": frame.day % 20}, tol=1e-13)
    terms = terms_of(run(f"{line} --target many --offset shift --group shop"))
    assert_allclose(terms[["coef", "std_err"]].T, [judge.params, judge.bse], 1e-6)
    assert (predicted(run("predict m t.csv")) == (judge.mu > 0.5)).all()


def test_a_penalised_fit_has_ratios_but_no_intervals(run, frame):
    result = run(f"train t.csv {POISSON} -o m --json")
    assert list(terms_of(result).columns) == ["coef", "ratio"]
    assert "-p alpha=0 has intervals" in " ".join(run("inspect m").out.split())


@pytest.mark.parametrize(
    "options", ["ridge", "svr", "quantile-regressor -p quantile=0.7", "gamma-regressor"]
)
def test_a_weight_is_the_row_repeated(run, frame, options):
    frame = frame[:80].assign(claims=frame.claims + frame.age / 50, w=frame.w - 1)
    frame.to_csv("t.csv", index=False)
    frame.loc[frame.index.repeat(frame.w)].to_csv("long.csv", index=False)
    # The encoder and the defaults take no weights.
    fixed = {"svr": "-p C=2 -p epsilon=0.1 -p gamma=0.01"}.get(options, "")
    line = (
        f"--target claims --use age --use region --no-scale --model {options} {fixed} -p tol=1e-9"
    )
    weighted = run(f"train t.csv {line} --weight w -o m --folds 0 --json").json
    repeated = run(f"train long.csv {line} -o long --folds 0 --json").json
    assert weighted["rows"] == (frame.w > 0).sum()
    for key in ("metrics", "baseline"):
        assert weighted[key] == pytest.approx(repeated[key], rel=1e-3, abs=1e-9)
    assert run("verify m t.csv").code == 0
    frame.assign(w=frame.w * 2).to_csv("other.csv", index=False)
    assert "this is other data" in run("verify m other.csv").err


@pytest.mark.parametrize("tune", ["", "--tune"])
def test_folds_and_test_files_use_weights_and_exposure(run, frame, tune):
    frame[200:].to_csv("test.csv", index=False)
    result = run(f"train t.csv {POISSON} {tune} --test test.csv -o m --json").json
    model, test = dualfit.load("m"), frame[200:]
    means = model.predict(test, offset=np.log(test.years))
    expected = metrics.mean_poisson_deviance(test.claims, means, sample_weight=test.w)
    assert result["metrics"]["deviance"] == pytest.approx(expected)
    held_out = run(f"train t.csv {POISSON} {tune} -o m --json").json
    # Without the exposure it would be above 2.
    assert held_out["metrics"]["deviance"] == pytest.approx(1.1, abs=0.15)


def test_a_folder_takes_weights_and_exposure(run, frame):
    frame = frame.assign(w=frame.w - 1)
    frame.to_parquet("whole.parquet")
    Path("parts").mkdir()
    for k in range(3):
        frame[100 * k : 100 * k + 100].to_parquet(f"parts/{k}.parquet")
    file, parts = (
        run(f"train {data} {POISSON} --reference region=east -o {data[0]} --folds 0 --json")
        for data in ("whole.parquet", "parts")
    )
    assert parts.json["rows"] == file.json["rows"] == (frame.w > 0).sum()
    pd.testing.assert_frame_equal(terms_of(parts), terms_of(file), rtol=1e-3)
    for key in ("metrics", "baseline"):
        assert parts.json[key] == pytest.approx(file.json[key], rel=1e-4, abs=1e-9)
    assert run("verify p parts").code == run("verify w parts").code == 0
    assert_allclose(predicted(run("predict w parts")), predicted(run("predict w whole.parquet")))


def test_predict_needs_the_exposure_but_not_the_weights(run, frame):
    run(f"train t.csv {POISSON} -o m --folds 0")
    frame.drop(columns="w").to_csv("new.csv", index=False)
    result = run("predict m new.csv")
    assert (predicted(result) == predicted(run("predict m t.csv"))).all()
    assert "every row counts once" in result.err
    frame.drop(columns="years").to_csv("new.csv", index=False)
    for line in ("predict m new.csv", "report m new.csv -o page.html"):
        result = run(line)
        assert (result.code, "trained with --exposure 'years'" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("options", "cell", "message"),
    [
        ("--weight w", "", "line 6: nothing in column 'w': --weight needs a value"),
        ("--weight w", "-2", "line 6: '-2' in column 'w': --weight needs .* not negative"),
        ("--weight w", "heavy", "line 6: 'heavy' in column 'w' is not a number"),
        ("--weight w", "inf", "line 6: 'inf' in column 'w'"),
        ("--exposure w", "0", "line 6: '0' in column 'w': --exposure needs numbers above 0"),
        ("--offset w", "NA", "line 6: 'NA' in column 'w': --offset needs a value"),
        ("--weight claims", "1", "--weight names the target"),
        ("--weight w --use w", "1", "never learnt from"),
        ("--weight ww", "1", "no column 'ww'"),
        ("--offset w --model ridge", "1", "--offset is for the models .*poisson-regressor"),
        ("--exposure w --model tweedie-regressor -p power=0", "1", "needs the log link"),
        ("--offset w --model logistic-regression", "1", "an offset needs two classes"),
        ("--reference region=south", "1", "no category 'south'; it has 'east'"),
        ("--reference region", "1", "COLUMN=CATEGORY"),
        ("--group-categories --model ridge", "1", "ridge does not have"),
        ("--group-categories --model poisson-regressor", "1", "add -p l1_ratio=1"),
    ],
)
def test_one_message_names_the_cell_or_the_option(run, frame, options, cell, message):
    frame.assign(w=frame.w.astype(str).mask(frame.index == 4, cell)).to_csv("t.csv", index=False)
    result = run(f"train t.csv --target claims {options} -o m")
    assert (result.code, Path("m").exists()) == (2, False)
    assert re.fullmatch(f"error: .*{message}.*\n", result.err)


@pytest.mark.parametrize(
    "options",
    [
        "--model lasso -p alpha=0.12",
        "--model lasso --tune -p alphas=[0.12,0.15]",
        "--model poisson-regressor -p l1_ratio=1 -p alpha=0.12",
    ],
)
def test_a_text_column_is_kept_or_dropped_whole_also_in_folds(run, frame, options):
    frame.loc[0, "noise"] = "once"  # One fold lacks this category.
    frame.to_csv("t.csv", index=False)
    line = "train t.csv --target claims --use age --use region --use noise -o m --json"
    result = run(f"{line} --group-categories {options} --report page.html")
    assert (result.code, result.json["metrics"]["cross_validated"]) == (0, True), result.err
    encoder, model = dualfit.load("m")
    used = pd.Series(model.coef_ != 0).groupby(encoder.output_sources_).mean()
    assert used.to_dict() == {"age": 1, "noise": 0, "region": 1}
    assert run("verify m t.csv").code == 0


def test_separated_rows_exit_1_and_name_the_tables_columns(run, frame):
    frame.assign(claims=frame.claims * (frame.region != "east")).to_csv("t.csv", index=False)
    line = f"train t.csv {POISSON} -p alpha=0 -o m --report page.html"
    shown, record = run(line), run(f"{line} --json")
    assert (shown.code, record.code, run("verify m t.csv").code) == (1, 1, 1)
    assert record.json["certificate"]["status"] == "separated"
    assert record.json["separated_by"] == ["region=east"]
    page, inspected = Page("page.html").text, " ".join(run("inspect m").out.split())
    for text in (shown.err, record.json["warnings"][-1], page, inspected):
        assert "separated by 'region=east'" in text
    assert shown.err.count("separated") == 1
    assert page.index("not ready to use") < page.index("Not certified: the rows are separated")
    assert run(f"train t.csv {POISSON} -o m").code == 0
