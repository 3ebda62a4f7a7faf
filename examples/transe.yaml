# shoal train examples/transe.yaml -- python examples/transe.py CODEX_FOLDER
output_dir: runs/transe
model:
  type: external
train:
  global_batch_size: 512
  micro_batch_size: 256
  epochs: 20
  best_metric: mrr
  best_is: higher
optimizer:
  clip_norm: 0
tables:
  optimizer: adagrad
  lr: 0.3
