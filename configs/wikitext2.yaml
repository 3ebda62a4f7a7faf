# Pre-trains a two-layer BERT from random weights on WikiText-2 (Merity et al. 2016). It is small
# enough to watch the loss fall on a laptop.
#
#   shoal fetch wikitext2
output_dir: runs/wikitext2
task: pretraining
model:
  type: bert
  vocab: google-bert/bert-base-uncased
  config:
    hidden_size: 128
    num_hidden_layers: 2
    num_attention_heads: 2
    intermediate_size: 512
    max_position_embeddings: 64
data:
  train: data/wikitext2/wiki.train.tokens
  eval: data/wikitext2/wiki.valid.tokens
  max_length: 64
train:
  global_batch_size: 32
  max_steps: 300
  eval_every_steps: 100
optimizer:
  lr: 2.0e-3
  warmup_ratio: 0.1
