output_dir: run
model:
  vocab: vocab.txt
  config:
    hidden_size: 8
    num_hidden_layers: 1
    num_attention_heads: 2
    intermediate_size: 8
    max_position_embeddings: 8
data: {train: train.tsv, text: sentence, max_length: 8, eval_fraction: 0.25}
train:
  global_batch_size: 8
  max_steps: 80
  deterministic: true
  eval_every_steps: 10
  best_metric: loss
optimizer: {lr: 0.01, schedule: cosine, warmup_steps: 4}
cluster: {device: cpu}
