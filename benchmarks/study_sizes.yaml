# One family in three sizes, for docs/results/study.md.
name: SmolLM2 by size

models:
  - {model: HuggingFaceTB/SmolLM2-135M-Instruct, dtype: bfloat16}
  - {model: HuggingFaceTB/SmolLM2-360M-Instruct, dtype: bfloat16}
  - HuggingFaceTB/SmolLM2-1.7B-Instruct
  - {model: HuggingFaceTB/SmolLM2-1.7B-Instruct, dtype: int8, name: SmolLM2-1.7B-int8}

data:
  - {data: banking77, name: Banking77}
  - {data: goemotions, name: GoEmotions}
  - {data: massive, name: MASSIVE}
  - {data: relations/semeval_test.json, name: SemEval}

settings:
  limit: 150
