# Fine-tunes BERT-base on the Microsoft Research Paraphrase Corpus (Dolan and Brockett 2005), with
# GLUE's split.
#
#   shoal fetch mrpc
output_dir: runs/mrpc
task: classification
model:
  pretrained: google-bert/bert-base-uncased
data:
  train: data/mrpc/train.tsv
  eval: data/mrpc/dev.tsv
  text: ["#1 String", "#2 String"]
  label: Quality
  labels: [not_equivalent, equivalent]
  quoting: none
  max_length: 128
train:
  global_batch_size: 32
  epochs: 5
optimizer:
  lr: 2.0e-5
