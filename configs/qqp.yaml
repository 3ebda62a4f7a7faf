# Fine-tunes BERT-base on Quora Question Pairs (Iyer, Dandekar and Csernai 2017), as GLUE has it.
#
#   shoal fetch qqp
output_dir: runs/qqp
task: classification
model:
  pretrained: google-bert/bert-base-uncased
data:
  train: data/qqp/train.tsv
  eval: data/qqp/dev.tsv
  text: [question1, question2]
  label: is_duplicate
  labels: [not_duplicate, duplicate]
  quoting: none
  max_length: 128
train:
  global_batch_size: 32
  epochs: 3
optimizer:
  lr: 2.0e-5
