# ResNet-101 V2 on CIFAR-10 enlarged to 224, with 64 images a device: one of the three networks
# of the scaling study in docs/images.md, which also says how to fetch the data.
output_dir: runs/cifar10-resnet101_v2
model:
  type: resnet101_v2
data:
  train: data/cifar-10-batches-bin
  eval: data/cifar-10-batches-bin
  format: cifar
  image_size: 224
  crop: shifted
  flip: true
train:
  global_batch_size: 64
  micro_batch_size: 64
  epochs: 30
  label_smoothing: 0.1
optimizer:
  type: sgd
  lr: 0.025
  momentum: 0.9
  nesterov: true
  weight_decay: 5.0e-4
  clip_norm: 0
  schedule: cosine
  warmup_ratio: 0.03
