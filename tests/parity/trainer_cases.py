"""Tiny trainers without dropout. Their `wrap` is `elastic`, or else changes nothing."""

import random

import datasets
import peft
import torch
import transformers
from transformers import TrainingArguments

from tests.harness import VOCABULARY, WORDS

COMMON = {
    "use_cpu": True,
    "disable_tqdm": True,
    "logging_steps": 1,
    "learning_rate": 3e-3,
    "weight_decay": 0.1,
    "per_device_train_batch_size": 4,
    "per_device_eval_batch_size": 3,
    "gradient_accumulation_steps": 3,
}


def tokenizer():
    words = transformers.BertTokenizer({token: number for number, token in enumerate(VOCABULARY)})
    words.eos_token = "[SEP]"
    return words


def with_noise(model):
    """Biases of 0 and norm weights of 1 would hide a wrong weight decay."""
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.05 * torch.randn_like(weight)
    return model


def gpt2():
    torch.manual_seed(1)
    sizes = {"n_layer": 2, "n_embd": 16, "n_head": 2, "n_positions": 32}
    dropout = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0)
    tokens = {"vocab_size": len(VOCABULARY), "bos_token_id": 2, "eos_token_id": 3}
    config = transformers.GPT2Config(**sizes, **dropout, **tokens)
    return with_noise(transformers.GPT2LMHeadModel(config))


def distilbert(head=transformers.DistilBertForSequenceClassification):
    torch.manual_seed(1)
    sizes = {"n_layers": 1, "dim": 16, "n_heads": 2, "hidden_dim": 24}
    dropout = dict.fromkeys(["dropout", "attention_dropout", "seq_classif_dropout"], 0.0)
    config = transformers.DistilBertConfig(vocab_size=len(VOCABULARY), **sizes, **dropout)
    return with_noise(head(config))


def lora():
    return peft.LoraConfig(r=4, task_type="CAUSAL_LM", fan_in_fan_out=True, lora_alpha=16)


def answers(rows, seed):
    """Rows of many lengths that count upwards, whose beginnings have no labels."""
    generator, samples = random.Random(seed), []
    for _ in range(rows):
        first, length = generator.randrange(5, 45), generator.randint(3, 20)
        ids, masked = list(range(first, first + length)), generator.randrange(length - 1)
        samples.append({"input_ids": ids, "labels": [-100] * masked + ids[masked:], "unused": 1})
    return samples


def sentences(rows, seed):
    """The label is the half of the vocabulary that the words are from, but one in five is wrong."""
    generator, samples = random.Random(seed), []
    for _ in range(rows):
        half = generator.randrange(2)
        ids = generator.choices(range(5 + 30 * half, 35 + 30 * half), k=generator.randint(2, 9))
        samples.append({"input_ids": ids, "label": half ^ (generator.random() < 0.2)})
    return datasets.Dataset.from_list(samples)


def language_model(wrap, folder, cls=transformers.Trainer, model=None, given=None, **arguments):
    """An epoch's last step has two batches, of which the last has one sample."""
    parts = {"train_dataset": answers(53, seed=1), "eval_dataset": answers(11, seed=2)}
    return wrap(cls)(
        model or gpt2(),
        TrainingArguments(str(folder), **COMMON | arguments),
        transformers.DataCollatorForSeq2Seq(tokenizer()),
        processing_class=tokenizer(),
        **parts | (given or {}),
    )


def classifier(wrap, folder, cls=transformers.Trainer, given=None, **arguments):
    return wrap(cls)(
        distilbert(),
        TrainingArguments(str(folder), **COMMON | arguments),
        train_dataset=sentences(53, seed=1),
        eval_dataset=sentences(22, seed=2),
        processing_class=tokenizer(),
        **given or {},
    )


def fine_tuner(wrap, folder):
    from trl import SFTConfig, SFTTrainer

    def texts(rows, seed):
        generator, samples = random.Random(seed), []
        for _ in range(rows):
            first, length = generator.randrange(40), generator.randint(4, 18)
            words, cut = WORDS[first : first + length], generator.randint(1, 3)
            prompt, completion = " ".join(words[:cut]), " " + " ".join(words[cut:])
            samples.append({"prompt": prompt, "completion": completion})
        return datasets.Dataset.from_list(samples)

    evaluation = {"eval_strategy": "steps", "eval_steps": 20}
    settings = COMMON | evaluation | {"max_steps": 50, "logging_steps": 2, "bf16": False}
    return wrap(SFTTrainer)(
        gpt2(),
        SFTConfig(str(folder), **settings),
        train_dataset=texts(53, seed=1),
        eval_dataset=texts(11, seed=2),
        processing_class=tokenizer(),
        peft_config=lora(),
    )
