"""`check -- SCRIPT` on whole training scripts, sound and faulty."""

import json
import subprocess

import pytest
from script_checks import PYTHON, SCRIPTS, command


def check(meshwright, layout, words, *flags, status=0):
    script, *arguments = words.split()
    words = [SCRIPTS / script, *arguments]
    result = meshwright(*command(meshwright, layout, words, "--format=json", *flags), status=status)
    return json.loads(result.stdout) | {"losses": losses_in(result.stderr)}


def losses_in(output):
    return [line for line in output.splitlines() if line.startswith("loss ")]


def rules_of(report):
    return {each["rule"]: each for each in report["diagnostics"]}


def require_sound(report, tensors):
    assert report["diagnostics"] == []
    assert (report["parity"]["ok"], report["parity"]["tensors"]) == (True, tensors), report
    assert report["parity"]["max_abs_diff"] < 1e-5


@pytest.mark.parametrize(
    ("layout", "words", "tensors"),
    [
        ({"dp": 2}, "replicas.py", 4),
        ({"dp_shard": 2, "tp": 2}, "shards.py --tp {tp}", 13),
        ({"tp": 2}, "by_hand.py", 5),
        ({"pp": 2, "dp": 2}, "stages.py --pp {pp}", 8),
        ({"dp": 3}, "every_op.py", 0),
    ],
)
def test_sound_scripts_pass_with_the_losses_of_torchrun(meshwright, layout, words, tensors):
    report = check(meshwright, layout, words)
    if tensors:
        require_sound(report, tensors)
    script, *arguments = words.format(**layout).split()
    ranks = len(meshwright.json("ranks", "plan.yaml")["data_rank"])
    launcher = [PYTHON, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    real = subprocess.run(
        [*launcher, f"--nproc-per-node={ranks}", SCRIPTS / script, *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    assert report["losses"] == losses_in(real.stdout) != []


@pytest.mark.parametrize(
    ("layout", "words", "tensors", "conditions"),
    [
        ({"dp": 2}, "replicas.py cuda-features", 4, ["in fp32"]),
        (
            {"dp": 2},
            "replicas.py noisy",
            6,
            ["with batch norms on their running statistics", "with dropout off"],
        ),
        ({"dp": 2}, "replicas.py sync-norm", 6, []),
        ({"dp": 2}, "replicas.py zero", 4, []),
        ({"dp_shard": 3}, "shards.py --fsdp1 flat", 13, []),
        ({"dp_shard": 3}, "shards.py --fsdp1 original", 13, []),
    ],
)
def test_what_only_a_gpu_runs_is_compared_too(meshwright, layout, words, tensors, conditions):
    report = check(meshwright, layout, words)
    require_sound(report, tensors)
    assert report["parity"]["conditions"] == conditions


def test_stand_ins_for_attention_compute_what_pytorch_does(meshwright):
    plain, flash, flex = (
        check(meshwright, {"tp": 2}, f"by_hand.py {word}") for word in ("", "flash", "flex")
    )
    assert plain["losses"] == flash["losses"] == flex["losses"] != []
    require_sound(flash, 5)
    require_sound(flex, 5)


@pytest.mark.parametrize(
    ("layout", "words", "rule", "message"),
    [
        ({"dp": 2}, "replicas.py no-sampler", "data.shared_shard", "read the same samples"),
        ({"dp": 2}, "replicas.py own-shuffle", "data.shuffle", "different seeds"),
        ({"dp": 2}, "replicas.py no-seed", "gradient.copies_differ", "start from different values"),
        (
            {"dp": 2},
            "replicas.py no-sync",
            "gradient.copies_differ",
            "different gradients in step 1",
        ),
        ({"dp": 2}, "replicas.py own-rate", "gradient.copies_differ", "differ after step 1"),
        ({"dp_shard": 2, "tp": 2}, "shards.py --tp 2 --own-tokens", "seed.noise_differs", "`tp`"),
        (
            {"tp": 2},
            "by_hand.py no-backward-sum",
            "gradient.copies_differ",
            "`norm.bias` and `norm.weight`",
        ),
    ],
)
def test_faults_that_need_no_reference(meshwright, layout, words, rule, message):
    report = check(meshwright, layout, words, "--reference=none", status=1)
    assert list(rules_of(report)) == [rule]
    assert message in rules_of(report)[rule]["message"]
    assert rules_of(report)[rule]["sites"][0]["file"].endswith(words.split()[0])
    assert not report["parity"]["ran"]


def test_a_constant_factor_is_named_by_its_degree(meshwright):
    summed = rules_of(check(meshwright, {"dp": 4}, "replicas.py sum", status=1))
    assert "0.25 times a single rank's, which is 1 / `dp`" in summed["parity.mismatch"]["message"]
    assert "0.25 times" in summed["parity.norm"]["message"]
    report = check(meshwright, {"pp": 2, "dp": 3}, "stages.py --pp {pp} --no-mean", status=1)
    assert (
        "3 times a single rank's, which is `dp`" in rules_of(report)["parity.mismatch"]["message"]
    )


def test_only_the_wrong_parameters_are_named(meshwright):
    report = check(meshwright, {"tp": 2}, "by_hand.py no-backward-sum", status=1)
    assert report["parity"]["mismatched"] == ["norm.weight", "norm.bias"]
    assert "the other 3 are right" in rules_of(report)["parity.mismatch"]["message"]


def test_a_clip_that_never_acts_is_not_called_checked(meshwright):
    result = meshwright(*command(meshwright, {"dp": 2}, [SCRIPTS / "replicas.py"], "--steps=2"))
    assert result.stdout.startswith("ok, as far as it was checked")
    assert "over 2 steps" in result.stdout
    assert "the clip never acted" in result.stdout


def test_a_script_that_cannot_run_on_one_rank_says_how_to_go_on(meshwright):
    found = rules_of(check(meshwright, {"pp": 2}, "stages.py", status=2))
    assert "`--reference`" in found["input.reference"]["help"]
    require_sound(check(meshwright, {"pp": 2}, "stages.py", "--reference=--pp 1"), 8)


@pytest.mark.parametrize(
    "form",
    ["numpy", "padded-stream", "beta", "numpy-timesteps", "flat-zero", "checkpointer", "evaluate"],
)
def test_any_form_of_loop_is_compared(meshwright, form):
    require_sound(check(meshwright, {"dp": 2}, f"loops.py {form}"), 2)
    found = rules_of(check(meshwright, {"dp": 2}, f"loops.py {form} sum", status=1))
    assert "every gradient on ranks 0, 1 is 2 times" in found["parity.mismatch"]["message"]


def test_a_buffer_that_drifts_is_warned_of(meshwright):
    found = rules_of(check(meshwright, {"dp": 2}, "loops.py own-buffer"))
    assert "`load` differs in step 2" in found["gradient.buffers_differ"]["message"]


def test_padded_copied_and_fused_shards_are_put_together(meshwright):
    require_sound(check(meshwright, {"tp": 4}, "cuts.py"), 5)


def test_context_parallel_in_spawned_ranks(meshwright):
    require_sound(check(meshwright, {"ring": 2}, "ring.py"), 2)


def test_stages_must_clip_by_one_norm(meshwright):
    layout = {"pp": 2, "dp_shard": 2}
    require_sound(check(meshwright, layout, "schedule.py {pp}"), 8)
    found = rules_of(check(meshwright, layout, "schedule.py {pp} own-norm", status=1))
    assert "has a single rank's direction" in found["parity.mismatch"]["message"]
    assert "clips by a norm of" in found["parity.norm"]["message"]


def test_a_difference_that_replay_may_have_caused_is_no_error_and_no_pass(meshwright):
    report = check(meshwright, {"dp": 2}, "loops.py one-timestep")
    assert list(rules_of(report)) == ["parity.inconclusive"]
    assert not report["parity"]["ran"]
