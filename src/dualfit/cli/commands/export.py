"""`dualfit export`"""

from pathlib import Path
from typing import Annotated

import typer

from dualfit.cli.options import ModelPath
from dualfit.io.files import check_output, replacing
from dualfit.report.wording import showable_lines


def export(
    model_path: ModelPath,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE.onnx", help="The file to write.")
    ],
) -> None:
    """Write a model as ONNX, with its table's encoding, to predict without Python."""
    check_output(output, model_path)

    from dualfit.cli.models import MODEL_FAULTS
    from dualfit.interop.onnx.export import onnx_model
    from dualfit.io.model_file import load

    model = load(model_path)
    try:
        proto = onnx_model(model)
    except (ValueError, *MODEL_FAULTS) as error:
        raise ValueError(f"cannot export {model_path}: {error}") from error
    with replacing(output) as file:
        file.write(proto.SerializeToString())
    inputs, outputs = (
        ", ".join(repr(each.name) for each in side)
        for side in (proto.graph.input, proto.graph.output)
    )
    text = f"Wrote {output}.\nInputs: {inputs}\nOutputs: {outputs}"
    typer.echo(showable_lines(text), err=True)
