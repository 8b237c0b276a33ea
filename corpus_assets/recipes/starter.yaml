# Relative paths start at this file.
# Build with `corpus-assets build`, or from the UI of `dagster dev -m corpus_assets.definitions`.
output: data
# workers: 32                      # cores in all, shared by concurrent runs; default: all that are usable
# cluster: tcp://scheduler:8786    # send the work to a Dask cluster

corpora:
  my_corpus:
    # A tiktoken encoding, a Hub repo, a file or folder, bytes, or {vocab: FILE, merges: FILE}.
    tokenizer: gpt2
    eod: after                     # where the end-of-document id goes: after, before or none
    text_field: text
    # source_field: source         # the label that counts are grouped by; a.b reaches into nested fields
    # keep_raw: false              # delete each download once it is tokenized
    # schedule: "0 3 * * *"        # with Dagster's daemon running: build new shards and publish, every night
    # export: [llmc, datatrove]    # or olmo, which with gpt2 needs bos: true
    splits:
      train:
        # Replace these samples with paths, folders or globs, or with hf://datasets/..., s3://, gs:// or https://.
        files:
          - stdlib://asyncio.jsonl
          - stdlib://email.jsonl
        exclude: [val]             # drop documents that are also in val
        # dedup: true
        # shuffle: 1234
      val:
        files: stdlib://json.jsonl
        # holdout: {from: train, fraction: 0.005}    # in place of files
        # max_tokens: 20_000_000
