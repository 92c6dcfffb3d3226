"""A pipeline's encoders and VAE, against transformers and diffusers on the meta device."""

import json
import math
import weakref

import diffusers
import pytest
import torch
import transformers
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
VIDEO = {"_class_name": "WanTransformer3DModel", "num_layers": 1, "num_attention_heads": 1}
VIDEO |= {"attention_head_dim": 12, "ffn_dim": 8, "patch_size": [1, 1, 1]}
TEXT = {"num_hidden_layers": 3, "hidden_size": 48, "num_attention_heads": 4}
TEXT |= {"intermediate_size": 70}
T5 = {"num_layers": 3, "d_model": 40, "num_heads": 3, "d_kv": 10, "d_ff": 52, "vocab_size": 99}
QWEN_TEXT = TEXT | {"num_key_value_heads": 2, "vocab_size": 99}
QWEN_VISION = {"depth": 2, "hidden_size": 16, "num_heads": 2, "intermediate_size": 22}
QWEN_VISION |= {"patch_size": 5, "spatial_merge_size": 3, "out_hidden_size": 48}

ENCODERS = [
    ("T5EncoderModel", T5),
    ("T5EncoderModel", T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
    ("UMT5EncoderModel", T5 | {"relative_attention_num_buckets": 14}),
    ("CLIPTextModel", TEXT | {"max_position_embeddings": 19}),
    ("CLIPTextModelWithProjection", TEXT | {"projection_dim": 7}),
    ("CLIPVisionModel", TEXT | {"image_size": 30, "patch_size": 7}),
    ("CLIPVisionModelWithProjection", TEXT | {"num_channels": 4}),
    ("LlamaModel", TEXT | {"num_key_value_heads": 2, "head_dim": 6, "attention_bias": True}),
    ("LlamaModel", TEXT | {"mlp_bias": True}),
    *(
        (
            "Qwen2_5_VLForConditionalGeneration",
            {"text_config": QWEN_TEXT, "vision_config": QWEN_VISION, "tie_word_embeddings": tied},
        )
        for tied in (False, True)
    ),
]

KL = {"block_out_channels": [8, 16, 24], "norm_num_groups": 4, "layers_per_block": 1}
IMAGE_KL = KL | {"down_block_types": ["DownEncoderBlock2D"] * 3, "sample_size": 64}
IMAGE_KL |= {"up_block_types": ["UpDecoderBlock2D"] * 3}
VIDEO_KL = KL | {"down_block_types": ["HunyuanVideoDownBlock3D"] * 3}
VIDEO_KL |= {"up_block_types": ["HunyuanVideoUpBlock3D"] * 3, "spatial_compression_ratio": 4}
WAN = {"base_dim": 12, "z_dim": 5, "num_res_blocks": 1}
WAN_5B = WAN | {"decoder_base_dim": 16, "is_residual": True, "patch_size": 2}
WAN_5B |= {"in_channels": 12, "out_channels": 12}

# The class, its keys, the latent, and whether it goes in tiles.
VAES = [
    ("AutoencoderKL", IMAGE_KL, (1, 20, 28), False),
    ("AutoencoderKL", IMAGE_KL | {"use_quant_conv": False}, (1, 20, 28), True),
    ("AutoencoderKL", IMAGE_KL | {"mid_block_add_attention": False}, (1, 8, 8), False),
    ("AutoencoderKLHunyuanVideo", VIDEO_KL, (7, 6, 10), False),
    ("AutoencoderKLWan", WAN | {"attn_scales": [0.25]}, (4, 6, 10), False),
    ("AutoencoderKLWan", WAN_5B, (3, 6, 10), False),
    ("AutoencoderKLQwenImage", WAN, (1, 8, 40), True),
]


class Tally(TorchDispatchMode):
    """Counts the FLOPs of products and convolutions, and the peak of the bytes that ops return."""

    def __init__(self):
        super().__init__()
        self.flops = self.peak = 0
        self.live = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        if op is aten.convolution.default:
            self.flops += 2 * result.numel() * math.prod(args[1].shape[1:])
        elif op in (aten.mm.default, aten.addmm.default, aten.bmm.default):
            self.flops += 2 * result.numel() * args[-1].shape[-2]
        given = [each.untyped_storage() for each in tree_leaves(args) if torch.is_tensor(each)]
        for tensor in filter(torch.is_tensor, tree_leaves(result)):
            storage = tensor.untyped_storage()
            if not any(storage is each for each in given) and id(storage) not in self.live:
                self.live[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.live.pop, id(storage))
        self.peak = max(self.peak, sum(self.live.values()))
        return result


class FusedAttention(TorchFunctionMode):
    """The meta device would keep the scores, which a GPU's kernels do not."""

    def __init__(self, tally):
        super().__init__()
        self.tally = tally

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is not torch.nn.functional.scaled_dot_product_attention:
            return function(*args, **(kwargs or {}))
        self.tally.flops += 4 * args[0].numel() * args[1].shape[-2]
        return torch.empty_like(args[0])


def tally_of(run):
    with torch.no_grad(), Tally() as tally, FusedAttention(tally):
        run()
    return tally


def on_meta(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, device="meta", dtype=dtype)


@pytest.fixture
def explain_part(meshwright, write_plan, tmp_path):
    """What `explain` says of a model of the library, as a part of a pipeline."""

    def explain_part(name, model, workload, layout=None):
        folder = tmp_path / "pipeline"
        (folder / "transformer").mkdir(parents=True, exist_ok=True)
        (folder / "transformer/config.json").write_text(json.dumps(VIDEO))
        index = {"transformer": ["diffusers", VIDEO["_class_name"]]}
        index[name] = ["library", type(model).__name__]
        (folder / "model_index.json").write_text(json.dumps(index))
        is_vae = isinstance(model, diffusers.ModelMixin)
        (model.save_config if is_vae else model.config.save_pretrained)(folder / name)
        plan = write_plan(
            model={"from": "pipeline", "parts": ["transformer", name], name: {"dtype": "bf16"}},
            cluster={"gpu": "h100", "gpus": 1},
            workload={"kind": "denoise", "global_batch": 1} | workload,
            layout=layout or {},
        )
        return meshwright.json("explain", plan)["parts"][name]

    return explain_part


def vae_on_meta(name, keys, tiles):
    with torch.device("meta"):
        vae = getattr(diffusers, name)(**keys).to(torch.bfloat16)
    if tiles:
        vae.enable_tiling()
    # They go over the overlap a row at a time, in place, and would take most of the test's time.
    vae.blend_h = vae.blend_v = vae.blend_t = lambda before, tile, extent: tile
    return vae


def latent_for(vae, latent):
    channels = vae.config.get("z_dim") or vae.config.latent_channels
    return on_meta(1, channels, *(latent[1:] if type(vae) is diffusers.AutoencoderKL else latent))


@pytest.mark.parametrize(("name", "keys"), ENCODERS)
def test_an_encoder_has_the_librarys_parameters(explain_part, name, keys):
    kind = getattr(transformers, name)
    with torch.device("meta"):
        model = kind(kind.config_class(**json.loads(json.dumps(keys))))
    part = "image_encoder" if "Vision" in name else "text_encoder"
    assert explain_part(part, model, {"seq_len": 8})["parameters"] == model.num_parameters()


def test_a_text_encoder_has_the_librarys_flops_for_each_branch(explain_part):
    model = transformers.UMT5EncoderModel(transformers.UMT5Config(**T5)).eval()
    tally = tally_of(lambda: model(torch.zeros(1, 21, dtype=torch.long)))
    workload = {"seq_len": 8, "text_len": 21, "guidance": True}
    assert explain_part("text_encoder", model, workload)["flops"] == 2 * tally.flops


@pytest.mark.parametrize(("name", "keys", "latent", "tiles"), VAES)
def test_a_vae_decodes_as_the_librarys(explain_part, name, keys, latent, tiles):
    vae = vae_on_meta(name, keys, tiles)
    tally = tally_of(lambda: vae.decode(latent_for(vae, latent)))
    part = explain_part("vae", vae, {"latent": latent}, {"vae_tiling": tiles})
    assert part["parameters"] == vae.num_parameters()
    assert part["flops"] == tally.flops
    assert part["memory_bytes"] - part["weights_bytes"] == pytest.approx(tally.peak, rel=0.15)


def test_a_vae_encodes_as_the_librarys_in_training(explain_part):
    vae = vae_on_meta("AutoencoderKLWan", WAN, tiles=False)
    tally = tally_of(lambda: vae.encode(on_meta(1, 3, 13, 48, 80)))
    video = {"frames": 13, "height": 48, "width": 80}
    part = explain_part("vae", vae, {"kind": "train", "video": video})
    assert part["flops"] == tally.flops
    assert part["memory_bytes"] - part["weights_bytes"] == pytest.approx(tally.peak, rel=0.15)
