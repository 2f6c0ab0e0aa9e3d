"""The main module of a process that `multiprocessing` spawned from a `.pyn` entry. It runs that entry."""

import nola_cli.running.program

if __name__ in ("__main__", "__mp_main__"):
    nola_cli.running.program.resume(globals())
