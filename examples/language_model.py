"""Fine-tunes a causal language model from transformers on a text file."""

import argparse
import math
from pathlib import Path

import shoal
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("text", type=Path, help="in UTF-8")
parser.add_argument("--model", default="distilbert/distilgpt2")
parser.add_argument("--length", type=int, default=128, help="of a sample, in tokens")
options = parser.parse_args()

tokenizer = AutoTokenizer.from_pretrained(options.model)
model = AutoModelForCausalLM.from_pretrained(options.model).train()
try:
    text = options.text.read_text(encoding="utf-8-sig")
except (OSError, UnicodeError) as error:
    parser.error(f"{options.text}: {error}")
tokens = torch.tensor(tokenizer(text, verbose=False).input_ids)
if len(tokens) < 2 * options.length:
    parser.error(f"{options.text} has {len(tokens)} tokens, and two samples need more")
samples = tokens.unfold(0, options.length, options.length)
held_out, data = samples.tensor_split([min(16, len(samples) // 2)])


def summed_loss(rows: torch.Tensor) -> tuple[torch.Tensor, int]:
    rows = rows.to(job.device)
    with job.autocast():
        logits = model(rows[:, :-1]).logits
    targets = rows[:, 1:].flatten()
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), targets, reduction="sum")
    return loss, len(targets)


def evaluate(model: torch.nn.Module) -> dict[str, float]:
    losses, counts = zip(*map(summed_loss, held_out.split(4)), strict=True)
    loss = float(sum(losses)) / sum(counts)
    return {"loss": loss, "perplexity": math.exp(loss)}


with shoal.join(model, num_samples=len(data), evaluate=evaluate) as job:
    for batch in job:
        loss, count = summed_loss(data[batch.indices])
        job.backward(loss, count=count)

if job.is_main:
    # Beside the weights that Shoal has written, these make a folder for from_pretrained.
    model.config.save_pretrained(job.output_dir / "model")
    tokenizer.save_pretrained(job.output_dir / "model")
    prompt = held_out[:1, :16].to(job.device)
    print(tokenizer.decode(model.eval().generate(prompt, max_new_tokens=32, do_sample=True)[0]))
