"""The MLflow pyfunc model. MLflow copies this file and runs it, so nothing is pickled."""

import atexit
import shutil
import sys
import tempfile
from dataclasses import asdict
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext


class ServedModel(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        if "raysbr" not in sys.modules:
            _put_on_path(context.artifacts["code"])
        from raysbr.record.folder import Folder
        from raysbr.serving.recommender import Recommender
        from raysbr.tracking.logged_model import SIGNATURE
        from raysbr.tracking.mlflow_internals import leave_requests_unchecked

        leave_requests_unchecked(SIGNATURE.inputs)
        # Whoever loads a pyfunc model has already chosen to run its code.
        self.recommender = Recommender(Folder.at(context.artifacts["model"]), trust_code=True)

    def predict(
        self,
        context: PythonModelContext,
        model_input: pd.DataFrame,
        params: dict[str, Any] | None = None,
    ) -> pd.DataFrame:
        from raysbr.errors import InputError
        from raysbr.serving.queries import ListOptions, Query

        try:
            queries = [
                Query.parse(_given(row), f"row {number}")
                for number, row in enumerate(_records(model_input))
            ]
            options = ListOptions.parse(params or {}, "params")
            answers = self.recommender.answer(queries, options.top, options.exclude_seen)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        return pd.DataFrame([asdict(answer) for answer in answers])


def _put_on_path(archive: str) -> None:
    """Unpacked, since raysbr reads some of its own files."""
    folder = tempfile.mkdtemp(prefix="raysbr-code-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    shutil.unpack_archive(archive, folder)
    sys.path.insert(0, folder)


def _records(request: Any) -> list[Any]:
    """MLflow hands over a DataFrame, a list of records, or one record."""
    if isinstance(request, pd.DataFrame):
        return list(request.to_dict("records"))
    return request if isinstance(request, list) else [request]


def _given(row: Any) -> dict[str, Any]:
    """Arrays become lists, and an empty cell is a value that was not given."""
    if not isinstance(row, dict):
        raise MlflowException.invalid_parameter_value('give records such as {"items": ["12"]}')
    present = {k: v for k, v in row.items() if pd.api.types.is_list_like(v) or not pd.isna(v)}
    return {k: list(v) if pd.api.types.is_list_like(v) else v for k, v in present.items()}


set_model(ServedModel())
