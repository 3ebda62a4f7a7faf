# shoal prepare quickstart      (fetches Fashion-MNIST)
# shoal train examples/diffusion.yaml -- python examples/diffusion.py
output_dir: runs/diffusion
model:
  type: external
train:
  global_batch_size: 64
  micro_batch_size: 32
  epochs: 2
optimizer:
  lr: 2.0e-3
  warmup_steps: 50
  schedule: cosine
