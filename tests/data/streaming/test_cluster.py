"""Fits on worker processes, which these tests start on the loopback address."""

import os

import cloudpickle
import pytest
from families_and_links import CASES
from splitting import as_parquet, same_fit, same_table

import linkfit as lf
from linkfit.data import cluster, sampling

LOGIT = CASES["binomial-logit"]
ROWS = 30_000


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "scheduler_port": 0, "local_directory": str(tmp_path_factory.mktemp("workers"))}
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local, **quiet) as workers, Client(workers) as client:
        yield client


@pytest.fixture(scope="module")
def rows(client, tmp_path_factory):
    import dask.dataframe as dd

    frame = LOGIT.simulate(ROWS).sort_values("y", ignore_index=True)
    folder = as_parquet(tmp_path_factory.mktemp("rows"), frame, range(0, ROWS, 3_500))
    return frame, dd.read_parquet(folder).persist()


@pytest.fixture(autouse=True)
def sampled(monkeypatch):
    monkeypatch.setattr(sampling, "_WORTHWHILE_ROWS", 1_000)


def test_only_small_things_travel(rows, monkeypatch):
    frame, data = rows
    sizes, reduce = [], cluster.Distributed.reduce

    def measured(self, function, *combine):
        result = reduce(self, function, *combine)
        sizes.extend(len(cloudpickle.dumps(each)) for each in ((self.steps, function, combine), result))
        return result

    monkeypatch.setattr(cluster.Distributed, "reduce", measured)
    monkeypatch.setattr(cluster.Distributed, "__iter__", None)
    monkeypatch.setattr(cluster.Distributed, "__getstate__", None, raising=False)  # nor does a way to reach rows
    for options in ({"cluster": "g"}, {"method": "firth", "cov": "HC3"}):
        found, expected = LOGIT.fit(data, **options), LOGIT.fit(frame, **options)
        same_fit(found, expected)
    same_table(found.marginal_effects(), expected.marginal_effects())
    assert lf.anova(LOGIT.fit(data, "x"), LOGIT.fit(data)).df == 2
    assert max(sizes) < ROWS  # one column alone has 8 bytes a row


def test_the_loss_of_a_worker_in_mid_fit_changes_no_digit(client, rows, monkeypatch):
    frame, data = rows
    undisturbed, before = LOGIT.fit(data), client.run(os.getpid)
    check, victim = cluster.DelayedFrame.check, max(before, key=lambda worker: len(client.has_what()[worker]))

    def end_a_worker(self, start, found):
        check(self, start, found)
        if self.passes == 2 and sum(self.lengths) == ROWS:
            os.kill(before[victim], 9)

    monkeypatch.setattr(cluster.DelayedFrame, "check", end_a_worker)
    found = LOGIT.fit(data)
    assert victim not in client.nthreads()
    assert found.tidy().equals(undisturbed.tidy())
    same_table(found.predict(), LOGIT.fit(frame).predict())
