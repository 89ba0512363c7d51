import subprocess
import sys
from pathlib import Path


def test_python_m_bot_is_the_command(variables):
    command = [sys.executable, "-m", "bot", "doctor", "--help"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], env=variables, capture_output=True, text=True)
    assert done.stdout.startswith("Usage: checkrein doctor")
