# Fine-tunes BERT-base on GoEmotions (Demszky et al. 2020): Reddit comments, each with one or more
# of 28 labels.
#
#   shoal fetch goemotions
output_dir: runs/goemotions
task: multi_label
model:
  pretrained: google-bert/bert-base-cased
data:
  train: data/goemotions/train.tsv
  eval: data/goemotions/dev.tsv
  text: [0]
  label: 1
  labels: data/goemotions/emotions.txt
  quoting: csv
  max_length: 128
  threshold: 0.3
train:
  global_batch_size: 16
  epochs: 4
optimizer:
  lr: 5.0e-5
