# The study in docs/results/study.md. The two files are looked for in --data-dir, beside the named sets' folders.
name: small models

models:
  - google/flan-t5-small
  - google/flan-t5-base
  - google-t5/t5-small
  - HuggingFaceTB/SmolLM2-135M-Instruct
  - openai-community/gpt2

data:
  - {data: banking77, name: Banking77}
  - {data: goemotions, name: GoEmotions}
  - {data: massive, name: MASSIVE}
  - {data: relations/semeval_test.json, name: SemEval}
  # Five articles of 60 words fit the 512 tokens that T5 was trained on.
  - {data: wikinews/wikinews_2020.csv, name: Wikinews, task: summaries, max_words: 60, max_tokens: 64, limit: 50}

settings:
  limit: 300
