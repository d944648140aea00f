"""The experiments of the CP3Net and COVID-CAPS papers. docs/experiments.md lists the commands."""
