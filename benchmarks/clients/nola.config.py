"""A config as a project has one. Without it, Nola's client would load the checkout's, which replays the examples."""

from nola_core import define_config
from nola_providers import openai

config = define_config(model=openai("gpt-4.1"))
