"""A `.pyn` or `.py` source as a lossless LibCST tree, in which each Nola form is a node of its own.

    tree = parse(source, path)
    tree.module.code == source

nodes.py has the nodes, parsing.py builds the tree, and walking.py goes through one. LibCST's visitors and transformers
work on it too. Importing this package loads LibCST, which takes about as long as checking 50 files.
"""

from nola_cli.tree.parsing import Tree as Tree
from nola_cli.tree.parsing import parse as parse
