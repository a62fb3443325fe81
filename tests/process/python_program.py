"""A program without a GPU. It runs each line of its input as Python, and prints the value."""

import sys

names: dict[str, object] = {}
if __name__ == "__main__":
    print("ready", flush=True)
    for line in sys.stdin:
        try:
            code = compile(line, "input", "eval")
        except SyntaxError:
            code = compile(line, "input", "exec")
        try:
            print(eval(code, names), flush=True)
        except Exception as error:
            print(type(error).__name__, flush=True)
