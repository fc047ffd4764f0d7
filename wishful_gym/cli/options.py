"""The flags that commands in several files share, and the rule that a flag with one value is given once."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from wishful_gym.catalog.loading import one_call
from wishful_gym.core.flags import at_command_line


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a repeated flag, of which only the last would count."""
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for flag, count in Counter(given).items():
            if count > 1 and not flag.multiple:
                raise ValueError(f"{flag.opts[0]} is given {count} times, but takes one value")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        before = at_command_line.set(True)
        try:
            with one_call():
                return super().invoke(ctx)
        finally:
            at_command_line.reset(before)


def option(name: str, metavar: str, text: str) -> object:
    return typer.Option(*name.split(), metavar=metavar, help=text, show_default=False)


def load_tasks(names: list[str] | None) -> None:
    """Run the files that the user has named, so that studies and trial files can name their Tasks."""
    from wishful_gym.catalog.worlds import world_spec
    from wishful_gym.studies.study import admit
    from wishful_gym.worlds.steps import task_behind

    for name in names or ():
        admit(task_behind(world_spec(name)) or name)


Texts = list[str] | None
Load = Annotated[Texts, option("--load", "FILE.py:CLASS", "A Task of your own that the file names. Repeatable.")]
Out = Annotated[Path | None, option("--out", "DIR", "Where to write. By default, a folder in results/.")]
Seed = Annotated[int, typer.Option(help="Fixes all chance.")]
Fixed = Annotated[Texts, option("--set", "NAME=VALUE", "Fix a parameter wherever it occurs. Repeatable.")]
Free = Annotated[Texts, option("--free", "NAME[=LOW:HIGH]", "Estimate a parameter, or set its range. Repeatable.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Start again, and replace the results in the folder.")]
Workers = Annotated[int | None, typer.Option(min=1, max=256, help="Work in this many processes.")]
