"""torchtitan 0.3's trainer on the job of a plan, which is the one argument, in JSON."""

import json
import sys
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers
from torchtitan.components.loss import CrossEntropyLoss
from torchtitan.distributed.activation_checkpoint import FullAC, SelectiveAC
from torchtitan.models import llama3
from torchtitan.models.llama3.config_registry import llama3_debugmodel

plan = json.loads(sys.argv[1])
workload, layout, runtime = plan["workload"], plan["layout"], plan.get("runtime", {})

# The debug model reads a tokenizer and texts that are only in torchtitan's repository.
tokenizer = Tokenizer(models.WordLevel({"<s>": 0, "</s>": 1, "a": 2}, "</s>"))
tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
tokenizer.add_special_tokens(["<s>", "</s>"])
for name, text in {
    "tokenizer/tokenizer.json": tokenizer.to_str(),
    "tokenizer/tokenizer_config.json": json.dumps({"bos_token": "<s>", "eos_token": "</s>"}),
    "c4_test/data.json": (json.dumps({"text": "a " * 4000}) + "\n") * 64,
}.items():
    (path := Path("tests/assets", name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)

config = llama3_debugmodel()
config.model_spec = llama3.model_registry(plan["model"]["from"].split("-")[1].upper(), "varlen")
model = config.model_spec.model
model.layers = model.layers[: plan["model"]["layers"]]
config.loss.loss_fn.global_vocab_size = model.vocab_size
if runtime.get("fp32_logit_copies"):
    config.loss = CrossEntropyLoss.Config(global_vocab_size=model.vocab_size)
policies = {"none": None, "full": FullAC.Config(), "per_op": SelectiveAC.Config()}
config.activation_checkpoint = policies[layout.get("recompute", "none")]
config.training.seq_len = workload["seq_len"]
config.training.global_batch_size = workload["global_batch"]
config.training.local_batch_size = layout.get("micro_batch_size", 1)
config.training.disable_cuda_graphs = True
config.parallelism.tensor_parallel_degree = layout.get("tp", 1)
if (stages := layout.get("pp", 1)) > 1:
    config.parallelism.pipeline_parallel_degree = stages
    config.parallelism.pipeline_parallel_schedule = "1F1B"
    config.parallelism.pipeline_parallel_microbatch_size = config.training.local_batch_size
    config.training.local_batch_size = workload["global_batch"] // layout["dp"]
config.build().train()
