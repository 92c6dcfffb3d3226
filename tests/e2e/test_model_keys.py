"""A model or a workload that means nothing is refused, with the reason and a way out."""

import pytest

# The model and the workload's keys; words of the one diagnostic.
REFUSED = {
    "unknown family": ("{family: bert}", "", "llama, llama4, magi2"),
    "change of family": ("{from: llama3-8b, family: gpt}", "", "cannot be changed"),
    "another family's key": ("{from: wan-tiny, vocab: 8}", "", "has no `vocab`"),
    "routing without experts": ("{from: llama3-8b, top_k: 2}", "", "no experts"),
    "experts without top_k": ("{from: llama3-8b, experts: 8}", "", "top_k"),
    "top_k past the experts": ("{from: mixtral-8x7b, top_k: 9}", "", "9 of 8 experts"),
    "unequal groups": ("{from: deepseek-v3, experts: 100}", "", "8 equal groups"),
    "too few in the best groups": ("{from: deepseek-v3, experts: 16, top_k: 9}", "", "5 to 8"),
    "vast experts": ("{from: mixtral-8x7b, experts: 4096, ffn: 1e6}", "", "product"),
    "layer past the last": ("{from: magi2-tiny, dense_layers: [2]}", "", "from -2 to 1"),
    "expert heads": ("{from: magi2-tiny, expert_heads: 3}", "", "divisor of `hidden`"),
    "grouped latent attention": ("{from: deepseek-v3, kv_heads: 8}", "", "each of its 128 heads"),
    "all of a head rotary": ("{from: deepseek-v3, head_dim: 64}", "", "includes it"),
    "rotary base of a table": ("{from: gpt3-175b, rope_theta: 9}", "", "learned"),
    "head too small for video": ("{from: wan-tiny, heads: 8}", "", "at least 6"),
    "wan's inner width": ("{from: wan-tiny, head_dim: 16}", "", "4 heads of 16"),
    "patch of two sides": ("{from: wan-tiny, patch: [2, 2]}", "", "[frames, height, width]"),
    "denoising text": ("llama3-8b", "kind: denoise", "language model"),
    "latent of text": ("llama3-8b", "latent: [1, 2, 2]", "language model"),
    "guided training": ("wan-tiny", "guidance: true", "kind: denoise"),
    "steps of training": ("wan-tiny", "steps: 50", "kind: denoise"),
    "slip in the kind": ("wan-tiny", "kind: denoize, steps: 50", "`denoise`?"),
    "clipped denoising": ("wan-tiny", "kind: denoise, clip_norm: 1", "trains nothing"),
    "labels of video": ("wan-tiny", "masked_labels: true", "no labels"),
    "wan's audio": ("wan-tiny", "audio_len: 4", "no audio"),
    "image of a video model": ("wan-tiny", "image: {height: 64, width: 64}", "give `video`"),
    "frames of an image": ("flux.1-dev", "latent: [2, 8, 8]", "[1, 8, 8]"),
    "axes of another head": ("{from: flux.1-dev, heads: 48}", "", "add up to `head_dim`"),
    "odd latent": ("wan-tiny", "latent: [4, 7, 8]", "[4, 8, 8]"),
    "1080p": ("wan-tiny", "video: {frames: 1, height: 1080, width: 1920}", "1088"),
    "two lengths": ("wan-tiny", "latent: [4, 8, 8], seq_len: 60", "64 patches"),
    "vast latent": ("wan-tiny", "latent: [1e6, 1e6, 1e6]", "at most"),
    "lora without a rank": ("llama3-8b", "lora: {}", "rank"),
    "slip in a target": ("llama3-8b", "lora: {rank: 8, targets: [v_proj, q_prj]}", "`q_proj`?"),
    "part of a name": ("wan-tiny", "lora: {rank: 8, targets: q}", "attn1.to_q"),
    "lora without targets": ("llama3-8b", "lora: {rank: 8, targets: []}", "nothing to train"),
}


@pytest.mark.parametrize(("model", "workload", "words"), REFUSED.values(), ids=REFUSED.keys())
def test_refusal(meshwright, tmp_path, model, workload, words):
    (tmp_path / "plan.yaml").write_text(f"model: {model}\nworkload: {{{workload}}}\n")
    (fault,) = meshwright.json("ranks", "plan.yaml", status=2)["diagnostics"]
    assert fault["line"] == (2 if workload else 1)
    assert words in f"{fault['message']}; {fault['help']}"
