"""A fixed day for the chat templates that ask for today's date."""

from datetime import datetime
from functools import cache

# transformers lets only plain data into a template, so its clock is shadowed by a macro that fills
# in the codes. Jinja trims the line break after it, and would otherwise trim the template's own.
MACRO = (
    "{% macro strftime_now(format) %}{% for part in format.split('%%') %}"
    "{% set day = namespace(text=part) %}"
    "{% for code, value in pinned_day %}{% set day.text = day.text.replace(code, value) %}"
    "{% endfor %}{{ day.text }}{{ '' if loop.last else '%' }}{% endfor %}{% endmacro %}\n"
)


@cache
def pinned_day(date: str) -> list[list[str]]:
    """Each code of `strftime`, with its value. Those that Windows lacks are worked out."""
    day = datetime.strptime(date, "%d %b %Y")
    values = {code: day.strftime(f"%{code}") for code in "aAbBcCdDefFgGhHIjmMnprRStTuUVwWxXyYzZ"}
    values |= {"k": f"{day.hour:2}", "l": f"{int(values['I']):2}", "P": values["p"].lower()}
    codes = []
    for code, value in values.items():
        bare = str(int(value)) if value.strip().isdigit() else value
        padded = {"_": bare.rjust(len(value)), "0": bare.rjust(len(value), "0")}
        flagged = {"": value, "-": bare, "^": value.upper(), **padded}
        codes += [[f"%{flag}{code}", text] for flag, text in flagged.items()]
    return codes
