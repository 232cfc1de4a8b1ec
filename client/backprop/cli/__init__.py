"""The `backprop` command, on top of the SDK.

Results go to stdout, and progress and notes to stderr. Any error is one line and a non-zero exit status.
NumPy, gRPC, Rich and plotext are imported only by the commands that use them, so that `--help` is quick.
"""

import sys

import click

from backprop.cli import datasets, evaluate, jobs, log, models, networks, predict, projects, prune, train
from backprop.cli.context import INTERRUPTED, shared_flags
from backprop.cli.output import print_stderr
from backprop.errors import BackpropError
from backprop.remedies import as_flag, with_remedies
from backprop.text import printable


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@shared_flags
def backprop() -> None:
    """Train neural networks on tables, and predict with them, on a server started by `backpropd serve`.

    \b
      backprop train churn.csv --target Churn --model churn
      backprop predict churn customers.csv

    A token is read from BACKPROP_TOKEN, and TLS settings from BACKPROP_TLS, BACKPROP_TLS_CA,
    BACKPROP_TLS_CERT and BACKPROP_TLS_KEY.
    """


for command in (
    train.train,
    train.retrain,
    predict.predict,
    evaluate.evaluate,
    evaluate.compare,
    evaluate.drift,
    networks.describe,
    networks.trace,
    datasets.datasets,
    jobs.jobs,
    models.models,
    log.log,
    projects.projects,
    projects.events,
    prune.prune,
):
    backprop.add_command(command)


def main() -> None:
    try:
        sys.exit(backprop.main(prog_name="backprop", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except BackpropError as error:
        _fail(with_remedies(error.message, error.remedies, as_flag), 1)
    except OSError as error:
        _fail(str(error), 1)
    except click.Abort:
        sys.exit(INTERRUPTED)


def _fail(message: str, status: int) -> None:
    print_stderr(click.style("error: ", fg="red", bold=True) + printable(message))
    sys.exit(status)
