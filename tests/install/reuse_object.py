"""A compiler launcher that copies what the checkout's build made from the same command.

It spares each route from compiling the library again. ccache cannot: its key holds the paths of the
sources and of the compiler's headers relative to the build folder, and a clone changes those.
"""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

# Every source of Taper's is compiled with this option, which names its root.
ROOT_OPTION = "-ffile-prefix-map="


def root_of(words):
    option = next((word for word in words if word.startswith(ROOT_OPTION)), "")
    return option.removeprefix(ROOT_OPTION).removesuffix("/=")


def after(option, words):
    return words[words.index(option) + 1]


def identity(words, checkout):
    """The options and the source's text, as they would be in the checkout."""
    paths = {after(option, words) for option in ("-c", "-o", "-MT", "-MF") if option in words}
    # Each build unpacks the same FFT library in a folder of its own.
    paths |= {word for word in words if "/ducc/ducc0-" in word}
    options = [word for word in words[1:] if word not in {*paths, "-MD", "-MT", "-MF"}]
    text = Path(after("-c", words)).read_text()
    return [part.replace(root_of(words), checkout) for part in (*options, text)]


def main(words):
    if not root_of(words):
        os.execvp(words[0], words)
    build = Path(os.environ["TAPER_BUILD_DIR"])
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if Path(entry["file"]).name == Path(after("-c", words)).name:
            built = shlex.split(entry["command"])
            if identity(words, root_of(built)) == identity(built, root_of(built)):
                shutil.copyfile(build / after("-o", built), after("-o", words))
                return
    sys.exit(f"the build in {build} has no such command: {shlex.join(words)}")


if __name__ == "__main__":
    main(sys.argv[1:])
