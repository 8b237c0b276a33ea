import re
import shutil
import subprocess

import pytest

from support.workspace import ROOT


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_both_workflows_pass_actionlint():
    workflows = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
    assert len(workflows) == 2
    for workflow in workflows:
        linted = subprocess.run(["actionlint", "-"], input=workflow, text=True, capture_output=True)
        assert (linted.returncode, linted.stdout) == (0, "")
