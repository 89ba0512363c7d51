"""Small notebooks for tests."""

import json

PATH = "sales.ipynb"
PLOT = "iVBORw0K" * 100


def notebook(*sources, plots=1, plot=PLOT, indent=1, kind="code"):
    outputs = [{"output_type": "display_data", "data": {"image/png": plot}}] * plots
    cells = [{"cell_type": kind, "outputs": outputs, "source": source} for source in sources]
    return json.dumps({"cells": cells, "nbformat": 4}, indent=indent)


def line_of(text, words):
    return next(number for number, line in enumerate(text.split("\n"), 1) if words in line)
