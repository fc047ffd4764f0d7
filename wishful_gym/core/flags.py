"""Advice is written once, with flags, as in "say --block=none". A caller in Python gets it with keywords."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from wishful_gym.core.declared import is_raised_by_us

at_command_line = ContextVar("at_command_line", default=False)

_FLAG = re.compile(r"""(?<![\w'"-])--([a-z][a-z-]*)(?:=('[^']*'|\S*[^\s.,;)]))?""")
_KEYWORDS = {"set": "fixed", "menu": "menus", "feature": "features", "env-of": "env"}
_CALLS = {"--reuse": "reuse=True", "--fresh": "fresh=True", "--load": "wg.register"}


def for_caller(text: str) -> str:
    return text if at_command_line.get() else _FLAG.sub(_as_keyword, text)


@contextmanager
def naming_keywords() -> Iterator[None]:
    """Decorates the public functions whose errors give such advice."""
    try:
        yield
    except (ValueError, OSError) as error:
        if is_raised_by_us(error) and len(error.args) == 1 and isinstance(error.args[0], str):
            error.args = (for_caller(error.args[0]),)
        raise


def _as_keyword(flag: re.Match[str]) -> str:
    keyword, value = _KEYWORDS.get(flag[1], flag[1].replace("-", "_")), (flag[2] or "").strip("'")
    name, equals, rest = value.partition("=")
    if not value:
        return _CALLS.get(flag[0], f"`{keyword}`")
    if equals and keyword != "where":
        shown = {"fixed": rest, "free": f"({rest.replace(':', ', ')})"}.get(keyword, str(rest.split(",")))
        return f"{keyword}={{{name!r}: {shown}}}"
    return f"{keyword}={False if value == 'none' else value.split(',') if keyword == 'options' else value!r}"
