import subprocess
from pathlib import Path

from tests.support.programs import conda_bin


def test_the_github_workflow_passes_actionlint():
    workflows = sorted((Path(__file__).parents[2] / ".github/workflows").iterdir())
    assert workflows
    done = subprocess.run([conda_bin("actionlint=1.7.12") / "actionlint", *workflows], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
