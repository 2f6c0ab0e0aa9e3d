"""Scoring a function on cases. `nola eval` is built on this.

cases        reading a file of cases, and finding a column
cells        reading a cell as a type
task         what goes into the function, and what should come out
intent       `evaluate`: running the cases
report       the rows and their totals
statistics   the interval and the paired test
"""
