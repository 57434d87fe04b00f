"""The `mpiperf` command."""

import signal


def main() -> None:
    # Ctrl-C inside an import would print a traceback. So it simply ends the process, except where
    # `unwinding_at_ctrl_c` says that there is something to tidy up.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from . import cli

    cli.main()


if __name__ == "__main__":
    main()
