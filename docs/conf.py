"""The site. Build it from the repository's root, with `sphinx-build -c docs . site`.

The root is the source directory, so that one relative link works both in the site and in the repository.
"""

import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "docs/_extensions")]

project = "svmqp"
release = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
    "sphinx-mathjax-offline",
    "navigation",
    "outputs",
    "reference",
]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "notebooks/*"]
exclude_patterns = [".*", "site", "docs/_*"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
myst_dmath_double_inline = True
nb_execution_mode = "off"
nb_render_markdown_format = "myst"
smartquotes_action = "D"  # dashes only: what is in quotes is often a string to type

default_role = "literal"
highlight_language = "text"  # a literal block is a formula; examples are known by their prompts
autodoc_typehints = "none"
autodoc_preserve_defaults = True
autosummary_generate = False
napoleon_attr_annotations = False
napoleon_google_docstring = False
napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style"), ("Inherited attributes", "params_style")]
strip_signature_backslash = True  # so that coef_ is a name, and no link
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"svmqp {release}"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_js_files = [("fit.js", {"defer": "defer"})]
html_copy_source = False
html_show_copyright = False
copybutton_prompt_text = r">>> |\.\.\. |\$ "
copybutton_prompt_is_regexp = True
