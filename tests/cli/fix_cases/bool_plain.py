from nola_core import ask

if ask("is it unsafe?").run():
    pass
assert ask(
    "is it safe?",
    ({"report": "none"}),  # data
).run()
