# Fine-tunes BERT-base on the Semantic Textual Similarity Benchmark (Cer et al. 2017),
# as GLUE has it.
#
#   shoal fetch stsb
output_dir: runs/stsb
task: regression
model:
  pretrained: google-bert/bert-base-uncased
data:
  train: data/stsb/train.tsv
  eval: data/stsb/dev.tsv
  text: [sentence1, sentence2]
  label: score
  quoting: none
  max_length: 128
train:
  global_batch_size: 32
  epochs: 3
optimizer:
  lr: 2.0e-5
