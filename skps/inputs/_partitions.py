"""A Dask data frame as studies that stay on the workers. Dask is imported only when one arrives."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ._columns import kind_of
from ._containers import MAX_COLUMNS, is_partitioned
from ._errors import InputError, SkpsWarning, warn
from ._read import read_study
from ._roles import check_roles, read_weights
from ._study import Needs, Schema, Study
from ._sums import add_sums
from ._target import gather

_TRAINING_CELLS = 8_000_000


@dataclass(frozen=True)
class _Layout:
    """How to read a partition, in which the covariates and the roles share one frame.

    Its columns are numbered, so that a covariate may have a role's name, and its index numbers the
    rows of the whole frame. With clusters, a cluster's hash takes the place of its label.
    """

    covariates: pd.Index
    roles: list[str]
    needs: Needs
    owner: str

    def column(self, role: str) -> str:
        return str(len(self.covariates) + self.roles.index(role))

    def join(self, X: pd.DataFrame, target: pd.DataFrame) -> pd.DataFrame:
        if not X.index.equals(target.index):
            raise InputError("The rows of X and of y differ. Take both from one Dask data frame.")
        check_roles(target, self.needs, self.owner)
        kept = np.asarray(target["sample_weight"] != 0 if "sample_weight" in target else True)
        if "cluster" in target:
            labels = target["cluster"].astype(str).to_numpy(object)
            target = target.assign(cluster=pd.util.hash_array(labels) >> np.uint64(1))
        parts = [part.reset_index(drop=True) for part in (X, target)]
        frame = pd.concat(parts, axis=1, ignore_index=True).rename(columns=str)
        return frame if kept.all() else frame[kept]

    def split(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        width = len(self.covariates)
        X, target = frame.iloc[:, :width], frame.iloc[:, width:]
        return X.set_axis(self.covariates, axis=1), target.set_axis(self.roles, axis=1)

    def read(self, frame: pd.DataFrame, **options: Any) -> tuple[Study, np.ndarray, float]:
        """Return the study, the number of each row's independent unit, and the mean weight."""
        X, target = self.split(frame)
        study = read_study(X, target, {}, self.needs, owner=self.owner, **options)
        units = target.get("cluster", target.index).to_numpy().astype(np.int64)
        return study, units, float(read_weights(target).mean())


def _number(frame: pd.DataFrame, partition: int) -> pd.DataFrame:
    return frame.set_axis(np.arange(len(frame)) + (partition << 32))


def _size(layout: _Layout, frame: pd.DataFrame) -> np.ndarray:
    return np.array([len(frame), read_weights(layout.split(frame)[1]).sum() if len(frame) else 0])


def _draw(layout: _Layout, frame: pd.DataFrame, share: float, seed: int) -> pd.DataFrame:
    """Draw rows at random, then add enough to show every level, gap and varying column."""
    if frame.empty:
        return frame
    chosen = np.random.default_rng([seed, frame.index[0]]).random(len(frame)) < share
    for column in [*frame.columns[: len(layout.covariates)], layout.column("treatment")]:
        values = frame[column]
        chosen[np.flatnonzero(values.isna())[:1]] = True
        if kind_of(values) == "label" or values[chosen][:1_000].nunique() < 3:
            first = np.flatnonzero(~values.duplicated())
            chosen[first[: MAX_COLUMNS + 1 if kind_of(values) == "label" else 25]] = True
    return frame[chosen]


def _learn(layout: _Layout, draws: list[pd.DataFrame], control: Any) -> tuple[Study, np.ndarray]:
    draws = [draw for draw in draws if len(draw)]
    sample = pd.concat(draws)
    # Partitions that saw different levels of a category lose its type when they are joined.
    lost = [
        column
        for column in draws[0].select_dtypes("category")
        if sample[column].dtype != "category"
    ]
    return layout.read(sample.astype(dict.fromkeys(lost, "category")), control=control)[:2]


def _recording_warnings(function: Callable[..., Any], sample: tuple[Any, Any]) -> tuple[Any, ...]:
    with warnings.catch_warnings(record=True, action="always", category=SkpsWarning) as caught:
        results = function(*sample)
    return *results, [w.message for w in caught if issubclass(w.category, SkpsWarning)]


def _apply(
    function: Callable[..., Any],
    layout: _Layout,
    frame: pd.DataFrame,
    schema: Schema,
    mean_weight: float,
    *arguments: Any,
) -> Any:
    if frame.empty:
        return None
    # A shuffle leaves the rows in an order that can change when a lost partition is made again.
    study, units, own_weight = layout.read(frame.sort_index(), schema=schema)
    study = replace(study, weights=study.weights * (own_weight / mean_weight))
    return function(study, units, *arguments)


class Partitions:
    """The partitions of a Dask data frame, each with whole clusters, and a sample to train on.

    The sample is drawn at random and stays on a worker. Dask's setting ``skps.training-rows`` is
    its size; by default it holds about 8 million values.

    Attributes
    ----------
    schema : Schema
        The codings learned from the sample, which has every level of every column.
    n_rows : int
        The rows of positive weight. The weights of all the partitions add up to this.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        roles: Mapping[str, Any],
        needs: Needs,
        owner: str,
        control: Any,
        seed: int,
    ) -> None:
        import dask
        import dask.dataframe as dd

        target = gather(y, roles)
        if not (isinstance(X, dd.DataFrame) and is_partitioned(target)):
            raise InputError("Give X, y and the roles all as columns of one Dask data frame.")
        layout = self._layout = _Layout(X.columns, list(target.columns), needs, owner)
        meta = layout.join(dd.utils.make_meta(X), dd.utils.make_meta(target))
        joined = dd.map_partitions(layout.join, X, target, meta=meta, enforce_metadata=False)
        frames = [dask.delayed(_number)(part, k) for k, part in enumerate(joined.to_delayed())]
        n_rows, weight = np.sum(dask.compute(*(dask.delayed(_size)(layout, f) for f in frames)), 0)
        if not n_rows:
            raise InputError("The data have 0 rows of positive weight. Give rows from every arm.")
        self.n_rows, self._mean_weight = int(n_rows), weight / n_rows
        wanted = dask.config.get("skps.training-rows", _TRAINING_CELLS // (len(X.columns) + 8))
        draws = [dask.delayed(_draw)(layout, frame, wanted / n_rows, seed) for frame in frames]
        self._sample = dask.delayed(_learn)(layout, draws, control).persist()
        self.schema = self._sample[0].schema.compute()
        if "cluster" in layout.roles:
            whole = dd.from_delayed(frames, meta=meta, verify_meta=False).shuffle(
                layout.column("cluster")
            )
            frames = whole.to_delayed()
        self._frames = frames

    def train(self, function: Callable[[Study, Any], tuple[Any, Any]]) -> tuple[Any, Any]:
        """Run ``function(sample, units)`` on a worker, once, and repeat its warnings here.

        Its first result stays on the workers, to be shared by the passes; its second comes back.
        """
        import dask

        result = dask.delayed(_recording_warnings)(function, self._sample).persist()
        del self._sample
        summary, caught = dask.compute(result[1], result[2])
        for warning in caught:
            warn(str(warning), type(warning))
        return result[0], summary

    def _map(
        self, function: Callable[..., Any], *shared: Any, each: Sequence[Any] = ()
    ) -> list[Any]:
        """Plan ``function(study, units, *shared)`` on each partition, then its item of ``each``.

        An empty partition gives None.
        """
        import dask

        # Wrapped once, so that the graph holds one copy of each for all the partitions.
        task, layout, schema, *arguments = (
            dask.delayed(part, traverse=False)
            for part in (function, self._layout, self.schema, *shared)
        )
        return [
            dask.delayed(_apply)(
                task, layout, frame, schema, self._mean_weight, *arguments, *each[k : k + 1]
            )
            for k, frame in enumerate(self._frames)
        ]

    def keep(self, function: Callable[..., Any], *shared: Any) -> Sequence[Any]:
        """Run a function on each partition, and keep its results on the workers."""
        import dask

        return dask.persist(*self._map(function, *shared))

    def total(self, function: Callable[..., Any], *shared: Any, each: Sequence[Any] = ()) -> Any:
        """Add up ``function(study, units, *shared)``, given also each partition's ``each``."""
        import dask

        return add_sums(
            part or {} for part in dask.compute(*self._map(function, *shared, each=each))
        )
