"""Checks the language settings against the files, which loading a config does not read."""

from mailguard.config import Config
from mailguard.config.languages import is_among, language_files
from mailguard.core.errors import MailguardError


def check_languages(config: Config) -> None:
    """Raises MailguardError."""
    if folder := config.self_service.translations:
        from mailguard.languages.catalogues import read_catalogue

        try:
            paths = sorted(path for path in folder.iterdir() if path.suffix == ".po")
        except OSError as error:
            raise MailguardError(f"self_service.translations: {folder}: {error.strerror}") from None
        for path in paths:
            read_catalogue(path)
    offered = language_files(folder)
    sections = {
        "self_service": config.self_service.language,
        **{f"tenants.{name}": own.language for name, own in config.tenants.items()},
        **{f"people.recipients.{name}": own.language for name, own in config.people.recipients.items()},
    }
    for section, language in sections.items():
        if language and not is_among(language.tag, offered):
            raise MailguardError(
                f"{section}.language: expected one of {', '.join(sorted(offered))}, "
                f"or a file {language}.po in self_service.translations"
            )
