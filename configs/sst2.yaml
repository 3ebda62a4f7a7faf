# Fine-tunes BERT-base on the Stanford Sentiment Treebank (Socher et al. 2013), as GLUE has it.
#
#   shoal fetch sst2
output_dir: runs/sst2
task: classification
model:
  pretrained: google-bert/bert-base-uncased
data:
  train: data/sst2/train.tsv
  eval: data/sst2/dev.tsv
  text: [sentence]
  label: label
  labels: [negative, positive]
  max_length: 128
train:
  global_batch_size: 32
  epochs: 3
optimizer:
  lr: 2.0e-5
