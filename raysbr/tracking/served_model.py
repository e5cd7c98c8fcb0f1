"""The MLflow pyfunc model. MLflow copies this file and runs it, so nothing is pickled."""

from dataclasses import asdict
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from raysbr.errors import InputError
from raysbr.record.folder import Folder
from raysbr.serving.queries import Query
from raysbr.serving.recommender import Recommender


class ServedModel(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        # Whoever loads a pyfunc model has already chosen to run its code.
        self.recommender = Recommender(Folder.at(context.artifacts["model"]), trust_code=True)

    def predict(
        self,
        context: PythonModelContext,
        model_input: pd.DataFrame,
        params: dict[str, Any] | None = None,
    ) -> pd.DataFrame:
        try:
            queries = [
                Query.parse(_given(row), f"row {number}")
                for number, row in enumerate(model_input.to_dict("records"))
            ]
            answers = self.recommender.answer(queries, **(params or {}))
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        return pd.DataFrame([asdict(answer) for answer in answers])


def _given(row: dict[str, Any]) -> dict[str, Any]:
    """Arrays become lists, and an empty cell is a value that was not given."""
    present = {k: v for k, v in row.items() if pd.api.types.is_list_like(v) or not pd.isna(v)}
    return {k: list(v) if pd.api.types.is_list_like(v) else v for k, v in present.items()}


set_model(ServedModel())
