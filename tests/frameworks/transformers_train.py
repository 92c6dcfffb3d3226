"""transformers' Trainer on the job of a plan, which is the one argument, in JSON."""

import json
import sys
import tempfile

import torch
from transformers import AutoModelForCausalLM, LlamaConfig, Qwen3Config, Trainer, TrainingArguments

plan = json.loads(sys.argv[1])
sizes, workload, layout = plan["model"], plan["workload"], plan["layout"]
runtime = plan.get("runtime", {})
ranks, batch = layout["dp"], layout.get("micro_batch_size", 1)

config = (Qwen3Config if sizes.get("qk_norm") else LlamaConfig)(
    vocab_size=sizes["vocab"],
    hidden_size=sizes["hidden"],
    intermediate_size=sizes["ffn"],
    num_hidden_layers=sizes["layers"],
    num_attention_heads=sizes["heads"],
    num_key_value_heads=sizes["kv_heads"],
    head_dim=sizes["hidden"] // sizes["heads"],
    tie_word_embeddings=sizes.get("tied_embeddings", False),
    use_cache=False,
)
in_bf16 = "lora" in workload or runtime.get("master_weights") is False
model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16 if in_bf16 else torch.float32)
if lora := workload.get("lora"):
    from peft import LoraConfig, get_peft_model

    targets = lora.get("targets", "all-linear")
    adapters = LoraConfig(task_type="CAUSAL_LM", r=lora["rank"], target_modules=targets)
    model = get_peft_model(model, adapters)

sharding = {}
if layout.get("zero"):
    reshards = layout["zero"] == 3
    sharding = {
        "fsdp": "full_shard auto_wrap",
        "fsdp_config": {"version": 2, "reshard_after_forward": reshards},
    }
tokens = torch.zeros(workload["seq_len"], dtype=torch.long)
with tempfile.TemporaryDirectory() as folder:
    options = TrainingArguments(
        folder,
        per_device_train_batch_size=batch,
        gradient_accumulation_steps=workload["global_batch"] // (ranks * batch),
        gradient_checkpointing=layout.get("recompute") == "full",
        max_steps=3,
        bf16=True,
        report_to="none",
        save_strategy="no",
        disable_tqdm=True,
        **sharding,
    )
    samples = [{"input_ids": tokens, "labels": tokens}] * (3 * workload["global_batch"])
    Trainer(model, options, train_dataset=samples).train()
