"""Sphinx settings. Every code cell runs, and any error or warning fails the build."""

import os

# The examples' plots appear only under the notebook's own backend.
os.environ.pop("MPLBACKEND", None)

project = "skps"
copyright = "The skps developers"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "examples"]
templates_path = ["_templates"]
html_theme = "furo"
html_static_path = ["_static"]
html_css_files = ["tables.css"]
html_title = "skps"
myst_enable_extensions = ["colon_fence"]
myst_heading_anchors = 3
# The docstrings inherited from scikit-learn refer to labels in its own manual.
suppress_warnings = ["ref.ref"]
napoleon_custom_sections = [("Attributes", "params_style")]
strip_signature_backslash = True
autodoc_typehints = "none"
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 300
