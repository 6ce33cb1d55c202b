# One family in two sizes, for docs/results/study.md. They run in bfloat16, the precision that they were published in.
name: SmolLM2 by size

models:
  - HuggingFaceTB/SmolLM2-135M-Instruct
  - HuggingFaceTB/SmolLM2-360M-Instruct

data:
  - {data: banking77, name: Banking77}
  - {data: goemotions, name: GoEmotions}
  - {data: massive, name: MASSIVE}
  - {data: relations/semeval_test.json, name: SemEval}

settings:
  limit: 150
  dtype: bfloat16
