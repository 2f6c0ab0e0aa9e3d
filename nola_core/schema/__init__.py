"""Where Python meets JSON: types to schemas, functions to tools, replies to values and values to text."""
