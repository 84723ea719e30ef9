import json
import subprocess
import sys

from lexci.core.shell import command_line, with_comment

WORDS = [
    "runs/oven-1",
    r"C:\Test benches\oven (old)\experiment.yaml",
    "C:\\ends in a backslash\\",
    "a&b|c>d^e",
    "it's",
    'target.device="oven & co"',
    "validation.parameters={load: [1, 2]}",
    "%PATH% $HOME 50%",
    "Prüfstand",
    "",
]


def test_this_systems_shell_reads_a_printed_command_as_it_was_meant(tmp_path):
    (tmp_path / "echo.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    line = with_comment(command_line([sys.executable, "echo.py", *WORDS]), "to try it")[-1]
    done = subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(done.stdout) == WORDS
