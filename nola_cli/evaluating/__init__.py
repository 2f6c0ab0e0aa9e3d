"""`nola eval`, around `nola_core.evaluate`.

targets          the functions that the command line names
running          one command, from its files to a run for each model
models           which model answers, behind the ledger and the budget
history          the scores of the last run
summary          what is said of a run, in any format
terminal, page   the two reports
"""
