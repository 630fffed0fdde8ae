"""Where the `perfmon` command starts."""

import signal


def main() -> None:
    # Ctrl-C while the rest loads ends perfmon as it would any program, and not with a traceback.
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from perfmon.cli.main import main as command

    signal.signal(signal.SIGINT, handler)
    command()


if __name__ == "__main__":
    main()
