"""A report's parts and renderings from its JSON, which a test may have altered."""

from pdflow.analyses.analysis import Dataset
from pdflow.analyses.registry import analyse, presented
from pdflow.report import latex, terminal


def analysed(moves):
    return analyse(Dataset(moves=moves)) | {"digest": "", "methods": ""}


def tables(results):
    return [table for section in presented(results).sections for table in section.tables()]


def charts(results):
    return [chart for section in presented(results).sections for chart in section.charts()]


def heat_maps(results):
    return [each for section in presented(results).sections for each in section.heat_maps()]


def headlines(results):
    return presented(results).headlines()


def with_findings(results):
    return presented(results).json


def latex_report(results):
    return latex.latex_report(presented(results))


def print_report(results, console):
    terminal.print_report(presented(results), console)


def print_summary(results, console, command):
    terminal.print_summary(presented(results), console, command)
