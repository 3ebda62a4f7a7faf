# Fine-tunes ResNet-50 on your own pictures, which lie in a folder for each class:
#
#   shoal train pictures data.train=FOLDER
output_dir: runs/pictures
model:
  type: resnet50
  pretrained: timm/resnet50.a1_in1k
data:
  train: data/pictures
  eval_fraction: 0.1
  crop: resized
  min_crop_area: 0.5
  flip: true
train:
  global_batch_size: 32
  epochs: 5
  label_smoothing: 0.1
optimizer:
  lr: 5.0e-4
  weight_decay: 0.05
  groups: [{match: "fc.*", lr_scale: 10}]
  schedule: cosine
  warmup_ratio: 0.1
