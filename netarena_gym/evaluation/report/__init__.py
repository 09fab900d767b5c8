"""The report: one HTML file that needs nothing else."""

from netarena_gym.evaluation.report.page import render_report

__all__ = ["render_report"]
