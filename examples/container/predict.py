"""Predict the CSV on standard input with a file from `dualfit export`. Dates are ISO 8601."""

import csv
import json
import sys

import numpy as np
import onnxruntime

GAPS = ("", "NA")


def as_input(cells, kind):
    if kind == "text":
        return np.array(cells, object)
    if kind == "date":
        dates = np.array(["NaT" if cell in GAPS else cell for cell in cells], "datetime64[s]")
        return (dates - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    return np.array([np.nan if cell in GAPS else float(cell) for cell in cells])


session = onnxruntime.InferenceSession(sys.argv[1])
kinds = json.loads(session.get_modelmeta().custom_metadata_map["columns"])
rows, feed = list(csv.DictReader(sys.stdin)), {}
for each in session.get_inputs():
    column = each.name if each.name in kinds else each.name.removeprefix("input ")
    feed[each.name] = as_input([row[column].strip() for row in rows], kinds.get(column))
(predictions,) = session.run(["prediction"], feed)
print(json.dumps(predictions.tolist()))
