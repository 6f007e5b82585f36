"""Gives Jinja's templates their reader's language."""

from collections.abc import Callable

from jinja2 import Environment, pass_eval_context
from jinja2.nodes import EvalContext
from markupsafe import escape

from mailguard.languages.reader import Reader


def add_languages(environment: Environment, reader: Callable[[], Reader]) -> None:
    """Adds `_`, `ngettext`, `{% trans %}`, `language()`, and the filters `local_date` and `local_time`.

    Jinja's own gettext takes a translation for markup. Here it is text, so markup can only come in a value.
    """

    def filled(context: EvalContext, pattern: str, values: dict[str, object]) -> str:
        return (escape(pattern) if context.autoescape else pattern) % values

    @pass_eval_context
    def gettext(context: EvalContext, message: str, /, **values: object) -> str:
        return filled(context, reader().pattern(message), values)

    @pass_eval_context
    def ngettext(context: EvalContext, singular: str, plural: str, count: int, /, **values: object) -> str:
        return filled(context, reader().plural_pattern(singular, plural, count), {"num": count, **values})

    environment.add_extension("jinja2.ext.i18n")
    environment.newstyle_gettext = True  # type: ignore[attr-defined]
    environment.policies["ext.i18n.trimmed"] = True
    environment.globals.update(_=gettext, gettext=gettext, ngettext=ngettext)
    environment.globals["language"] = lambda: reader().language
    environment.filters["local_date"] = lambda moment: reader().date(moment)
    environment.filters["local_time"] = lambda moment: reader().datetime(moment)
