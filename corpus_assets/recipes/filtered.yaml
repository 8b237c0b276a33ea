# Filters FineWeb-Edu, takes a benchmark out of it, and mixes it with code. docs/recipe.md walks through it.
x-defaults: &defaults
  tokenizer: ${TOKENIZER:-gpt2}

corpora:
  web:
    <<: *defaults
    where: int_score >= 3 AND language = 'en'
    # drop: {listed_in: takedown.txt, field: url}
    splits:
      train:
        files: ${WEB:-hf://datasets/HuggingFaceFW/fineweb-edu/sample/10BT/00[0-1]_00000.parquet}
        min_length: 50
        decontaminate:
          files: ${BENCHMARK:-hf://datasets/openai/gsm8k/main/test-*.parquet}
          fields: [question]
        dedup: true
        shuffle: 1
      val:
        holdout: {from: train, fraction: 0.005}

  code:
    <<: *defaults
    text: "'# ' || id || chr(10) || text"      # each file under its name
    splits:
      train:
        files: [stdlib://asyncio.jsonl, stdlib://email.jsonl, stdlib://xml.jsonl]
      val:
        files: stdlib://json.jsonl

  pretraining:
    splits:
      train:
        mix:
          - {from: web/train, weight: 0.99}
          - {from: code/train, weight: 0.01, max_epochs: 4}
        max_tokens: ${BUDGET:-100_000_000}
        shuffle: 2
      val_web: {mix: [{from: web/val}]}
      val_code: {mix: [{from: code/val}]}
