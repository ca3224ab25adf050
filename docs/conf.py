"""Sphinx's settings, for `make docs`."""

import streamenc

project, release = "streamenc", streamenc.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"
myst_heading_anchors = 4
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
html_show_copyright = False
html_theme_options = {"page_width": "1100px", "sidebar_width": "240px"}
