"""What every part of a result works on, and the guard around its computations."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import wraps
from typing import Any, Self, TypeVar, cast

from kriglet.confounding.analysis import Analysis, with_info
from kriglet.confounding.smoothing.terms import smoothers
from kriglet.errors import InputError
from kriglet.formula.design_info import NewSites
from kriglet.inference.model import Model
from kriglet.io.inputs import Inputs, protecting
from kriglet.io.tables.reading import Missing, Reading
from kriglet.maps.domain_shapes import lines_as_sites
from kriglet.runtime.cluster import is_open, on_cluster
from kriglet.runtime.memory import reporting_lack_of_memory
from kriglet.runtime.threads import single_threaded_blas
from kriglet.storage.saved_model import blaming_file

_Method = TypeVar("_Method", bound=Callable[..., Any])


def computing(method: _Method) -> _Method:
    @wraps(method)
    def guarded(self: "Held", *arguments: Any, **options: Any) -> Any:
        if "response" in options and len(self._models) == 1:  # A fit of one response may be asked for it by name.
            self._of_response(options.pop("response"))
        with single_threaded_blas(), blaming_file(self._file), protecting(*self._inputs), reporting_lack_of_memory():
            return method(self, *arguments, **options)

    return cast(_Method, guarded)


class Held:
    def __init__(
        self,
        analysis: Analysis,
        file: str | os.PathLike[str] | None = None,
        client: Any = None,
        inputs: Inputs = (),
    ) -> None:
        self._analysis, self._file, self._client = analysis, file, client
        self._inputs = inputs
        self._model, self._estimate = analysis.model, analysis.estimate

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_client": None}

    @property
    def _models(self) -> list[Model]:
        """One for each response."""
        return [self._model]

    def _of_response(self, given: str | None) -> Any:
        name = self._model.observations.info.response_name
        if given is not None and "".join(str(given).split()) != "".join(name.split()):
            raise InputError(f"The response of this fit is {name!r}; got {given!r}.")
        return self

    def _on_cluster(self, client: Any) -> AbstractContextManager[None]:
        return on_cluster(self._client if client is None and is_open(self._client) else client)

    def _reading(self, missing: Missing, encoding: str | None) -> Self:
        """The same fit, which reads new sites with these codes and this encoding."""
        if missing is None and encoding is None:
            return self
        reading = replace(Reading.of(missing, encoding), of_fit=self._model.observations.info.reading.of_fit)
        return type(self)(with_info(self._analysis, reading=reading), self._file, self._client, self._inputs)

    def _refuse_parts(self, what: str, advice: str) -> None:
        if self._analysis.parts:
            raise InputError(f"A delta model has two parts, so it has no single {what}: {advice}.")

    def _sites(self, new: Any) -> NewSites:
        new = lines_as_sites(self._model, new)
        return self._model.observations.info.new_sites(new, smoothers(self._model.specification.domain))
