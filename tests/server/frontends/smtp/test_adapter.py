"""Only the adapter may lean on what aiosmtpd and asyncio are free to change."""

import ast
import asyncio

from aiosmtpd.smtp import SMTP

from tests.support.shared import PROJECT


def private_names(file):
    nodes = list(ast.walk(ast.parse(file.read_text())))
    names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    names |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    return {name for name in names if name.startswith("_") and not name.endswith("__")}


def test_private_names_are_in_the_adapter_alone():
    async def names_in_the_libraries():
        return {
            *dir(SMTP(None, hostname="mx.example.test", loop=asyncio.get_running_loop())),
            *dir(asyncio.StreamReader()),
            "_reader",
            "_writer",
        }

    theirs = asyncio.run(names_in_the_libraries())
    used = {
        file.name: private_names(file) & theirs
        for file in (PROJECT / "mailguard/server/frontends/smtp").glob("*.py")
    }
    assert [name for name, found in used.items() if found] == ["adapter.py"], used
