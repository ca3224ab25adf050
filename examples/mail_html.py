"""Extraction of the visible text and the tags of an HTML document."""

import re

from lxml import etree

INVISIBLE_TAGS = {"iframe", "noembed", "noframes", "script", "style", "template", "title"}
DISPLAY_NONE = re.compile(r"(?i)(^|;)\s*display\s*:\s*none")
# These tags separate words. Any other tag, even an unknown one, may occur inside a word.
SEPARATOR_TAG = re.compile(
    "address|article|aside|blockquote|br|button|caption|center|d[dlt]|details|div|fieldset"
    "|figcaption|figure|footer|form|h[1-6r]|header|img|input|legend|li|main|menu|nav|[ou]l|option"
    "|p|pre|section|select|summary|t[dhr]|table|textarea|xmp"
)


class TextCollector:
    """An lxml parser target. It builds no tree, so the nesting depth is unlimited."""

    def __init__(self):
        self.texts, self.tags = [], []
        self.hidden_depth = 0

    def start(self, tag, attributes):
        attribute_text = "".join(f' {name}="{value}"' for name, value in attributes.items())
        self.tags.append(f"<{tag}{attribute_text}>")
        is_hidden = "hidden" in attributes or DISPLAY_NONE.search(attributes.get("style", ""))
        if self.hidden_depth or is_hidden or tag in INVISIBLE_TAGS:
            self.hidden_depth += 1
        elif SEPARATOR_TAG.fullmatch(tag):
            self.texts.append(" ")

    def end(self, tag):
        self.tags.append(f"</{tag}>")
        if self.hidden_depth:
            self.hidden_depth -= 1
        elif SEPARATOR_TAG.fullmatch(tag):
            self.texts.append(" ")

    def data(self, text):
        if not self.hidden_depth:
            self.texts.append(text)

    def close(self):
        return "".join(self.texts), self.tags


def extract_text_and_tags(html):
    """Return the visible text of `html`, and a list of its tags with their attributes."""
    parser = etree.HTMLParser(target=TextCollector(), huge_tree=True)
    parser.feed(html.replace("\0", ""))  # browsers do not render NUL
    return parser.close()
