#!/usr/bin/env python3
"""Runs a command beside a real S3 server on loopback, and exits as it does.

The command gets an empty HOME, the AWS_* variables of that server and no others, and
FLASHSTORE_TEST_S3=s3://BUCKET. Exits with 77 if the server is not installed.
"""

import argparse
import signal
import subprocess
import sys

import s3_server

EXIT_SKIPPED = 77


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", choices=s3_server.PROGRAMS, default="seaweedfs")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    if not arguments.command:
        parser.error("name a command to run")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with s3_server.running(arguments.server) as server:
            status = subprocess.run(arguments.command, env=server.environment()).returncode
    except s3_server.NotInstalled as reason:
        print(reason)
        return EXIT_SKIPPED
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
