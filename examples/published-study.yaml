# The grid of Guo and Vosoughi (2025), "Serial position effects of large language models": 13 models on 8 data sets.
# They found primacy in 73 of the 104 cells. This file has been validated, and not run.
#
# It is a reconstruction. The data sets and the protocol are the paper's. The models follow its families and sizes, but
# its exact checkpoints and prompts are not known to us, so check this list against the paper. OpenAI retires old
# snapshots: put in those that you can reach.
#
# It needs OPENAI_API_KEY, a Hub login with access to Llama 2, and about 160 GB of GPU memory for the 70B models.
# TACRED is licensed by the LDC: docs/reference/data.md says what its folder must hold.
#
#   primacy study examples/published-study.yaml --dry-run
#   primacy study examples/published-study.yaml --executor ray --worker-gpus 2
name: published

models:  # An endpoint's size is not public, so the regression leaves its cells out unless you give `parameters`.
  - {model: "openai:gpt-3.5-turbo-0613", family: gpt}
  - {model: "openai:gpt-3.5-turbo-1106", family: gpt}
  - {model: "openai:gpt-3.5-turbo-0125", family: gpt}
  - {model: "openai:gpt-4-0613", family: gpt}
  - {model: "openai:gpt-4-1106-preview", family: gpt}
  - meta-llama/Llama-2-7b-chat-hf
  - meta-llama/Llama-2-13b-chat-hf
  - meta-llama/Llama-2-70b-chat-hf
  - upstage/SOLAR-0-70b-16bit
  - google-t5/t5-3b
  - google-t5/t5-11b
  - google/flan-t5-xl
  - google/flan-t5-xxl

data:
  - banking77
  - goemotions
  - massive
  - {data: tacred, data_dir: tacred}
  - {data: retacred, data_dir: tacred}
  # Each list is held to about 2,000 words, so that it fits a window of 4,096 tokens.
  - {name: news-5, data: "hf:abisee/cnn_dailymail:3.0.0", task: summaries, articles: 5, max_words: 400}
  - {name: news-10, data: "hf:abisee/cnn_dailymail:3.0.0", task: summaries, articles: 10, max_words: 200}
  - {name: news-20, data: "hf:abisee/cnn_dailymail:3.0.0", task: summaries, articles: 20, max_words: 100}

settings:
  design: paper
  limit: 3000
  orders: 2
  skip_unfit: true
  embed: whole  # as published; see docs/results/study.md for the bias that this adds
  encoder: FacebookAI/roberta-large
