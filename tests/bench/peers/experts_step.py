"""Times training steps of transformers' Mixtral on its grouped path, and prints their median."""

import argparse
import json
import statistics
import time

import torch
from transformers import MixtralConfig, MixtralForCausalLM

SIZES = ("layers", "hidden", "heads", "kv_heads", "ffn", "vocab", "experts", "top_k", "expert_ffn")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in (*SIZES, "batch", "seq_len", "steps"):
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, required=True)
    options = parser.parse_args()
    torch.manual_seed(0)
    config = MixtralConfig.from_dict(
        {
            "num_hidden_layers": options.layers,
            "hidden_size": options.hidden,
            "num_attention_heads": options.heads,
            "num_key_value_heads": options.kv_heads,
            "vocab_size": options.vocab,
            "num_local_experts": options.experts,
            "num_experts_per_tok": options.top_k,
            "intermediate_size": options.expert_ffn,
            "use_cache": False,
        }
    )
    model = MixtralForCausalLM(config)  # type: ignore[no-untyped-call]
    model.set_experts_implementation("grouped_mm")
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    tokens = torch.randint(options.vocab, (options.batch, options.seq_len))

    def timed_step() -> float:
        start = time.perf_counter()
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return time.perf_counter() - start

    timed_step()
    print(
        json.dumps({"step_time_s": statistics.median(timed_step() for _ in range(options.steps))})
    )


if __name__ == "__main__":
    main()
