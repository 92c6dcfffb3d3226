"""The V-shaped schedules against the order in which PyTorch runs its own."""

import re
from types import SimpleNamespace

import pytest
from torch.distributed.pipelining import schedules

LETTERS = {"forward": "F", "backward": "B", "inputs": "I", "weights": "W"}


def pytorch_order(schedule, stages, count, rank):
    settings = SimpleNamespace(
        pp_group_size=stages, _n_microbatches=count, num_stages=2 * stages, n_local_stages=2
    )
    actions = filter(None, schedule._calculate_single_rank_operations(settings, rank))
    return [str(part) for action in actions for part in action.sub_actions or [action]]


@pytest.mark.parametrize(
    ("name", "schedule"),
    [
        ("zero_bubble_v", schedules.ScheduleZBVZeroBubble),
        ("dualpipe_v", schedules.ScheduleDualPipeV),
    ],
)
@pytest.mark.parametrize(("stages", "count"), [(2, 4), (3, 7), (4, 13), (5, 10)])
def test_every_rank_runs_its_passes_in_the_same_order(
    meshwright, tmp_path, name, schedule, stages, count
):
    plan = tmp_path / "plan.yaml"
    plan.write_text(
        f"model: llama3-8b\nworkload: {{seq_len: 16, global_batch: {count}}}\n"
        f"layout: {{pp: {stages}, schedule: {name}}}\n"
    )
    roles = meshwright("explain", plan, "--program")["program"].split("\nrole ")[1:]
    assert len(roles) == stages
    for rank, role in enumerate(roles):
        ours = [
            f"{2 * stages - 1 - rank if chunk else rank}{LETTERS[kind]}{micro_batch}"
            for kind, micro_batch, chunk in re.findall(
                rf"({'|'.join(LETTERS)}) (\d+)( of 1)?", role
            )
        ]
        assert ours == pytorch_order(schedule, stages, count, rank)
