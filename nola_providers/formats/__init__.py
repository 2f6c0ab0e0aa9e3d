"""The wire formats: a request as JSON, and JSON as a reply. Nothing here does I/O.

codec.py        what a format is; chat, responses, messages, gemini and ollama are those that write text
systemone.py    the format of decision models
profiles.py     what each host and model can do, as data
turn.py         what one request holds, in no vendor's form; toolset.py and transcript.py fill in its parts
"""
