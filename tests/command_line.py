"""The `kriglet` command, run within the test's own process."""

from click.testing import CliRunner

from kriglet.cli.main import main


def invoke(*arguments):
    return CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)


def run(*arguments, status=0):
    """As `invoke`, for a command whose exit status is known."""
    result = invoke(*arguments)
    assert result.exit_code == status, result.stderr
    return result
