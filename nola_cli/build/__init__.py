"""From a project to what is shipped.

plain.py              a `.pyn` file as the Python that a person would have written
contents.py           which files a build holds; private.py says which it must not
folder.py             writing them to a folder, without ever losing a file that is not ours
executable.py         one executable, with PyInstaller; launcher.py is what it starts with
hatch.py              the build hook for hatch's wheels
setuptools_plugin.py  the same for setuptools; backends.py tells when a project lacks it
"""
