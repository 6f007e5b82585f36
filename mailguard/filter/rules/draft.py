"""Reads rules that are only being tried."""

from pathlib import Path

from mailguard.config.convert import convert
from mailguard.config.nodes import Node
from mailguard.config.rules import DraftRules, Rule
from mailguard.config.yamlfile import parse_yaml, read_yaml


def rules_in_file(file: Path) -> tuple[Rule, ...]:
    return _rules(read_yaml(file))


def rules_in_text(text: str) -> tuple[Rule, ...]:
    return _rules(parse_yaml(text, Path("The rule")))


def _rules(root: Node) -> tuple[Rule, ...]:
    """One rule, a list of them, or a config that has some."""
    if "rules" in root.mapping:
        listed = root.mapping["rules"]
    else:
        listed = Node([root], root.file, root.line) if isinstance(root.value, dict) else root
    if isinstance(listed.value, str) or not listed.value:
        raise listed.error("expected a rule, such as {name: coins, subject: '(?i)bitcoin', action: spam}")
    return convert(Node({"rules": listed}, root.file, root.line), DraftRules).rules
