"""For the API reference: show the examples in docstrings as code, not as Markdown quotations."""

import re

import griffe


class FenceDoctests(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.is_attribute and "property" not in obj.labels:
            obj.docstring = None  # It would be that of the value's type.
        if obj.docstring:
            text = obj.docstring.value
            obj.docstring.value = re.sub(
                r"^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", text, flags=re.M
            )
