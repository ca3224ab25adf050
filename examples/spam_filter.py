"""An online spam filter on TextHasher. With no arguments, it runs on a small synthetic sample.

The model is in spam_model.py. This file is its command line.
"""

# No third-party package is imported eagerly, so `filter` delivers mail even if one is missing.
import argparse
import logging
import signal
import sys
from pathlib import Path

from mail_pipe import copy_with_headers
lazy import spam_commands


def escape_control_characters(text):
    """Escape unprintable characters, so that mail cannot send control sequences to a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def parse_probability(text):
    try:
        if 0 <= (probability := float(text)) <= 1:
            return probability
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"invalid probability {text!r}; expected a number from 0 to 1")


def build_parser():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.set_defaults(command="demo")
    subparsers = parser.add_subparsers()

    def add_command(name, summary):
        command = subparsers.add_parser(name, help=summary, description=summary)
        command.set_defaults(command=name)
        if name != "filter":
            charset_help = "the charset of CSV inputs, such as cp1251 (default: detected)"
            command.add_argument("--charset", help=charset_help)
        if name != "evaluate":
            command.add_argument("--model", type=Path, required=True, help="the model file")
        if name != "learn":
            command.add_argument(
                "--threshold",
                type=parse_probability,
                default=0.5,
                help="a message is spam above this probability, from 0 to 1 (default: %(default)s)",
            )
        return command

    table_help = "a CSV with the columns label (spam or ham), and text or path"
    mail_help = "an mbox, Maildir, directory, message or CSV, or - for standard input"
    bits_help = "the model has 2**BITS slots (default: 20)"

    learn = add_command("learn", "train a model on labelled messages, and create it if missing")
    learn.add_argument("tables", nargs="*", metavar="TABLE", help=table_help)
    for flag in "--spam", "--ham":
        learn.add_argument(
            flag, nargs="+", action="extend", default=[], metavar="MAIL", help=mail_help
        )
    learn.add_argument("--bits", type=int, help=bits_help)

    score = add_command("score", "print each message's verdict and spam probability")
    score.add_argument("sources", nargs="+", metavar="MAIL", help=mail_help)
    score.add_argument(
        "--why", action="store_true", help="show the words and headers that contribute most"
    )
    score.add_argument("--json", action="store_true", help="print one JSON object per line")

    add_command("filter", "copy a message from standard input to output, adding X-Spam headers")

    evaluate = add_command("evaluate", "score each message before learning it, with a new model")
    evaluate.add_argument("table", metavar="TABLE", help=table_help)
    evaluate.add_argument("--scores", type=Path, metavar="OUT", help="write one score per line")
    evaluate.add_argument("--bits", type=int, default=20, help=bits_help)
    return parser


def format_error(error):
    if isinstance(error, ModuleNotFoundError):
        cause = f"{error}; install streamenc[spam]"
    elif isinstance(error, OSError) and error.filename:
        cause = f"{error.filename}: {error.strerror}"
    else:
        cause = str(error) or repr(error)
    return escape_control_characters(f"Error: {cause}")


def filter_mail(options):
    def make_headers(prefix):
        try:
            score = spam_commands.score_message(prefix, options.model)
        except Exception as error:  # the mail must be delivered after any failure
            logging.error("%s. The message passes with no verdict.", format_error(error))
            return []
        flag = "YES" if score > options.threshold else "NO"
        return [f"X-Spam-Flag: {flag}", f"X-Spam-Score: {score:.4f}"]

    copy_with_headers(sys.stdin.buffer, sys.stdout.buffer, make_headers)


def main(arguments=None):
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        options = build_parser().parse_args(arguments)
    except SystemExit as error:
        if not error.code or "filter" not in arguments[:1] or sys.stdin.isatty():
            raise
        # A usage error in the mail delivery configuration must not lose mail either.
        copy_with_headers(sys.stdin.buffer, sys.stdout.buffer, lambda _: [])
        return
    try:
        if options.command == "filter":
            filter_mail(options)
        else:
            for line in spam_commands.COMMANDS[options.command](options):
                print(escape_control_characters(line))
    except (ImportError, OSError, ValueError) as error:
        sys.exit(format_error(error))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")  # unlike print, it tolerates a closed standard error
    sys.stdout.reconfigure(errors="backslashreplace")
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # exit silently under `| head`
    main()
