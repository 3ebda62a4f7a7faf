"""Fine-tunes a language model with LoRA on the lines of a text file, with TRL's SFTTrainer.

python sft_lora.py TEXT
shoal run cluster.workers=2 -- python sft_lora.py TEXT
"""

import argparse
from pathlib import Path

import torch
from datasets import Dataset
from peft import LoraConfig
from shoal.transformers import elastic
from trl import SFTConfig, SFTTrainer

parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
)
parser.add_argument("text", type=Path, help="in UTF-8, with a sample on each line")
parser.add_argument("--model", default="distilbert/distilgpt2")
parser.add_argument("--length", type=int, default=128, help="of the longest sample, in tokens")
parser.add_argument("--steps", type=int, default=100)
options = parser.parse_args()

try:
    lines = options.text.read_text(encoding="utf-8-sig").splitlines()
except (OSError, UnicodeError) as error:
    parser.error(f"{options.text}: {error}")
samples = [line.strip() for line in lines if line.strip()]
if len(samples) < 2:
    parser.error(f"{options.text} needs two lines of text or more")
data = Dataset.from_dict({"text": samples}).train_test_split(min(32, len(samples) // 2), seed=0)

has_gpu = torch.cuda.is_available()
trainer = elastic(SFTTrainer)(  # Only this line differs from a script without Shoal.
    options.model,
    SFTConfig(
        output_dir="runs/sft_lora",
        max_steps=options.steps,
        max_length=options.length,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=4,  # So up to four workers can share a step.
        learning_rate=1e-3,
        eval_strategy="steps",
        eval_steps=50,
        eval_on_start=True,
        gradient_checkpointing=False,
        bf16=has_gpu and torch.cuda.is_bf16_supported(),
    ),
    train_dataset=data["train"],
    eval_dataset=data["test"],
    peft_config=LoraConfig(r=8, task_type="CAUSAL_LM"),
)
trainer.train()
if trainer.is_world_process_zero():
    print(f"The adapter is in {trainer.args.output_dir}/model.")
