# Conversations for fine-tuning, with a mask over what the assistant says. docs/chat.md has every option.
corpora:
  sft:
    tokenizer: ${TOKENIZER:-HuggingFaceTB/SmolLM2-135M-Instruct}    # its chat template is used
    chat: messages                                                  # the field that holds each conversation
    export: [parquet]
    splits:
      train:
        files: ${CHATS:-chats/*.jsonl}
        dedup: true
        shuffle: 1
      val:
        holdout: {from: train, fraction: 0.02}
