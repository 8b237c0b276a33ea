"""What a group of benchmarks is given."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from measuring import remove


@dataclass(frozen=True)
class Setting:
    corpora: Path
    inputs: Path
    repeats: int
    datatrove_python: Path | None
    ceiling: Path | None

    @property
    def code(self) -> Path:
        return self.corpora / "code" / "parquet"

    def made(self, name: str, corpus: str | None = None) -> Path:
        """An input from inputs.py, kept for later runs."""
        if not (target := self.inputs / name).exists():
            remove(draft := self.inputs / "draft")
            draft.mkdir(parents=True)
            source = [self.corpora / corpus] if corpus else []
            subprocess.run([sys.executable, Path(__file__).with_name("inputs.py"), name, draft, *source], check=True)
            draft.rename(target)
        return target

    @cached_property
    def gpt2(self) -> dict[str, str]:
        script = (
            "import json, huggingface_hub as hub; names = 'vocab.json', 'merges.txt', 'tokenizer.json'; "
            "print(json.dumps({name: hub.hf_hub_download('openai-community/gpt2', name) for name in names}))"
        )
        return dict(json.loads(subprocess.check_output([sys.executable, "-c", script])))
