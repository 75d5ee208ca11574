import json
from pathlib import Path

import polarisd


def test_the_example_notebook_runs(capsys):
    path = Path(polarisd.__file__).parent / "_prefix/share/polaris/examples/moving_average.ipynb"
    names = {}
    for cell in json.loads(path.read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert "The kernel agrees with NumPy: True" in capsys.readouterr().out
