"""Worked examples. Each is a module whose docstring is its title and its story, with a function `run(lab)`."""

MODEL, REPORT = "model.safetensors", "report.html"  # the files that a lab writes
LABS = {
    "burgers": "burgers",
    "beam": "beam",
    "rod": "rod",
    "string": "string",
    "string-physics": "string_physics",
    "plate": "plate",
    "nozzle": "nozzle",
    "damper": "damper",
    "foundation": "foundation",
    "heater": "heater",
    "void": "void",
    "bracket": "bracket",
}
