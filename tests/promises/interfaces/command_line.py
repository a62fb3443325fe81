"""What a script counts on: the commands, with their operands and flags, as the help gives them."""

import re
import subprocess


def help_of(build, *words):
    command = [build / "bin/flashstore", *words, "--help"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def flags(text):
    found = re.findall(r"^  (--[a-z-]+)( \S)?", text, re.M)
    return [flag + (" VALUE" if value else "") for flag, value in found]


def describe(build, read_help=help_of):
    overview = read_help(build)
    facts = {"every command": flags(overview)}
    commands = overview.partition("Commands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  ([a-z]+(?: [a-z]+)?)", commands, re.M):
        text = read_help(build, *name.split())
        form = re.search(rf"^Usage: flashstore {name} (.*)", text, re.M)[1]
        operands = form.replace("[OPTION...]", "").split()
        required = [operand for operand in operands if not operand.startswith("[")]
        facts[name] = [
            f"needs {len(required)}",
            *(f"{position} {operand}" for position, operand in enumerate(operands)),
            *(flag for flag in flags(text) if flag not in facts["every command"]),
        ]
    return facts
