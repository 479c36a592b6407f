"""The packages of the `data` extra. Bubblewrap shows commands this environment's Python, and so these."""

from importlib.util import find_spec

_MODULE_BY_PACKAGE = {
    "pandas": "pandas",
    "matplotlib": "matplotlib",
    "openpyxl": "openpyxl",
    "python-docx": "docx",
    "python-pptx": "pptx",
}
DATA_EXTRA_HINT = "For charts and data analysis, run `pip install '.[data]'` in Sidethread's source."


def list_installed_data_packages() -> list[str]:
    return [package for package, module in _MODULE_BY_PACKAGE.items() if find_spec(module)]


def has_data_extra() -> bool:
    return len(list_installed_data_packages()) == len(_MODULE_BY_PACKAGE)
