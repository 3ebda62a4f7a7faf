# Fine-tunes BERT-base on GLUE's recast of the Winograd Schema Challenge (Levesque, Davis and
# Morgenstern 2011).
#
#   shoal fetch wnli
output_dir: runs/wnli
task: classification
model:
  pretrained: google-bert/bert-base-uncased
data:
  train: data/wnli/train.tsv
  eval: data/wnli/dev.tsv
  text: [sentence1, sentence2]
  label: label
  labels: [not_entailment, entailment]
  quoting: none
  max_length: 128
train:
  global_batch_size: 32
  epochs: 5
optimizer:
  lr: 2.0e-5
