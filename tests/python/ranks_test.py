"""The Python API under the real torchrun, against one wafer in one process."""

import re
import socket
from pathlib import Path

import pytest
import torch
from helpers import assert_close, run_python

SCRIPT = Path(__file__).with_name("on_each_rank.py")


def torchrun(ranks, *arguments, cwd):
    with socket.create_server(("127.0.0.1", 0)) as server:
        place = ["--master_addr", "127.0.0.1", "--master_port", str(server.getsockname()[1])]
    return run_python("-m", "torch.distributed.run", "--nproc_per_node", str(ranks), *place, *arguments, cwd=cwd)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    run_python(SCRIPT, "1", cwd=folder)
    return torch.load(folder / "rank_0.pt")


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    """Three ranks for two wafers."""
    folder = tmp_path_factory.mktemp("ranks")
    return folder, torchrun(3, SCRIPT, "2", cwd=folder)


@pytest.fixture(scope="module")
def ranks(launch):
    return [torch.load(path) for path in sorted(launch[0].glob("rank_*.pt"))]


@pytest.mark.parametrize(
    "case",
    [
        "trainer",
        "sharded_by_the_script",
        "loader_that_cannot_be_divided",
        "changes_on_the_first_rank_alone",
        "own_loop",
        "awkward_loaders",
        "olm",
    ],
)
def test_each_rank_sees_what_one_wafer_gives(alone, ranks, case):
    assert len(ranks) == 2
    for rank in ranks:
        assert_close(rank[case]["same"], alone[case]["same"])


@pytest.mark.parametrize("case", ["trainer", "own_loop"])
def test_each_rank_reads_only_its_samples(alone, ranks, case):
    batches = torch.tensor(alone[case]["read"]).view(-1, 7)
    # The first sample shows that the ranks have the same data.
    expected = [[0, *part.flatten().tolist()] for part in batches.split([3, 4], dim=1)]
    assert [rank[case]["read"] for rank in ranks] == expected


def test_a_batch_has_the_text_of_all_samples_and_no_random_number_twice(ranks):
    for rank in ranks:
        assert list(rank["awkward_loaders"]["names"]) == [f"sample {index}" for index in range(7)]
        assert len(rank["awkward_loaders"]["noise"].unique()) == 7 * 3


def test_data_that_differs_among_the_ranks_draws_a_warning(launch):
    assert re.search(r"data sets differ\n(.*\n)*.*WARNING: +The batch of rank 1 .* is dropped", launch[1])


def test_tensors_of_any_size_come_through_the_buckets_whole(ranks):
    assert [rank["buckets"] for rank in ranks] == [[True] * 6] * 2


def test_one_rank_logs_and_saves_and_the_third_exits(launch):
    folder, output = launch
    assert sorted(path.name for path in folder.glob("trainer/*.mdl")) == ["checkpoint_3.mdl", "checkpoint_6.mdl"]
    assert output.count("Saved checkpoint trainer/checkpoint_6.mdl") == 1
    assert output.count("Rank 2 of 3 is not needed") == 1


def test_a_failure_reaches_every_rank_and_they_can_go_on(ranks):
    for rank, trouble in zip(
        ranks, [r"^rank 1 \(on .*\) has failed: ValueError: no such luck$", "^no such luck$"], strict=True
    ):
        expected = [
            trouble,
            r"optimizer of rank 1 .* 0\.lr is \"1\.1\" against \"0\.1\"",
            "config of rank 1 .* seed is 1 against 0",
            "remove its DistributedSampler",
            "rank 1 has traced another 'train' graph",
            "rank 1 .* is at the check of the run, and rank 0 at a barrier",
            "stopped after 2",
        ]
        for pattern, message in zip(expected, rank["failures"], strict=True):
            assert re.search(pattern, message), message


def test_a_run_py_under_torchrun(tmp_path):
    script = Path(__file__).parents[2] / "examples/fc_mnist/run.py"
    flags = ["--mode", "train_and_eval", "--max_steps", "4"]
    logs = [
        run_python(script, *flags, "-o", "one"),
        torchrun(3, script, *flags, "-o", "two", "--num_csx", "2", cwd=tmp_path),
    ]
    one, two = ([float(loss) for loss in re.findall(r"Loss[=:] ?([\d.]+)", log)] for log in logs)
    assert one
    assert two == pytest.approx(one, abs=1e-4)
