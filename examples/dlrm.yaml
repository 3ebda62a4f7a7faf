# shoal train examples/dlrm.yaml -- python examples/dlrm.py CRITEO_FILE...
output_dir: runs/dlrm
model:
  type: external
train:
  global_batch_size: 2048
  micro_batch_size: 1024
  epochs: 1
  eval_every_steps: 200
optimizer:
  lr: 2.0e-3
tables:
  optimizer: rowwise_adagrad
  lr: 0.05
